import os

from hypothesis import settings

# The IR is verified after every pass.
os.environ.setdefault("PPLC_DEBUG", "1")

settings.register_profile("repeatable", derandomize=True, deadline=None)
settings.load_profile("repeatable")
