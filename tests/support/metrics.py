"""The labels that each series of a lone machine's agent begins with."""

import os

SELF = f'agent="self",host="{os.uname().nodename}"'
