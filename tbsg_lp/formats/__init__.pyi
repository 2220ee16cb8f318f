from .dispatch import read as read
from .dispatch import write as write
from .files import LossWarning as LossWarning
