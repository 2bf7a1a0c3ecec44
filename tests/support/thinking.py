"""Replies for the stages of a run of thinking."""

QUESTION = "Why does the invoice backfill deadlock under load?"
INSIGHTS = [
    {"text": "The two jobs lock invoices in opposite orders.", "confidence": 0.8},
    {"text": "Sort each batch by id before updating it.", "confidence": 0.7},
    {"text": "A longer lock timeout would only hide it.", "confidence": 0.55},
]
HARD = {"complexity": 8, "reason": "Several causes fit.", "question": QUESTION}
DISTILLED = {"insights": INSIGHTS, "questions": ["Which job runs first?"]}


def thought(number, **more):
    return {"thought": f"Hypothesis h{number} with mechanism m{number}.", **more}


def judged(confidence, novelty=0.8, advice="continue"):
    return {"confidence": confidence, "novelty": novelty, "weakness": "A guess.", "advice": advice}


def script_run(model, *judgements):
    """A ScriptedModel finds any question hard, and by default is sure at the first step."""
    model.script("think_gate", HARD)
    model.script("think", *map(thought, range(1, 30)))
    model.script("think_judge", *(judgements or [judged(0.9)]))
    model.script("think_distil", DISTILLED)
    return model
