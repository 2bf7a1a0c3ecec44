"""The commands that change a home or spend its budget. None of them goes through agentd."""
