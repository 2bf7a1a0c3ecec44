"""The verbs about the loop itself: `status`, `doctor` and `report`.

The verbs only read, and workers run them as they do the others. They lie above `apply` and
`learn`, so as to judge a home by the very plans and budgets that those act on.
"""
