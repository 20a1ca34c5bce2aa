from harsanyi._models.scores import Contrast as Contrast  # TRANSITION
from harsanyi._models.scores import classes_in as classes_in
