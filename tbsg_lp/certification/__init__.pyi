from .checker import verify as verify
from .prover import TooLargeError as TooLargeError
from .prover import certify as certify
