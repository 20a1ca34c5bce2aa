from harsanyi._solve.summarize import READABLE as READABLE
