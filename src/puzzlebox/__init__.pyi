from .data import Trials as Trials
from .data import datasets as datasets
from .data import read as read
from .errors import DataError as DataError
from .errors import PuzzleboxError as PuzzleboxError

__version__: str
