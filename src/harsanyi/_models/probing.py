from harsanyi._models.check import unknown_categories as unknown_categories  # TRANSITION
from harsanyi._models.models import shaped as shaped
