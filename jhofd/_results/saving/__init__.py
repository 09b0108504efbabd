"""A model as one zip file of JSON and NumPy arrays, which docs/saving.md describes.

Every key is spelled out here, so that changing a class cannot silently change the format.
"""

from .models import load, save

__all__ = ["load", "save"]
