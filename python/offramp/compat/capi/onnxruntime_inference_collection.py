from offramp.compat._binding import IOBinding
from offramp.compat._session import InferenceSession
from offramp.compat._value import OrtValue

Session = InferenceSession

__all__ = ["IOBinding", "InferenceSession", "OrtValue", "Session"]
