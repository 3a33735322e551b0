import os

# The IR is verified after every pass.
os.environ.setdefault("PPLC_DEBUG", "1")
