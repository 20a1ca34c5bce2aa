from harsanyi._models.libraries.torch import is_untouched as is_untouched  # TRANSITION
