"""The catalogue of learners and parts. A class joins it by naming itself, in any module of this package."""

from puzzlebox.models.catalogue import ModelLike, catalogue, list_models, mixture, model, several, switching

__all__ = ["ModelLike", "catalogue", "list_models", "mixture", "model", "several", "switching"]
