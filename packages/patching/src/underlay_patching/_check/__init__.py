"""What can be known without a call: signatures, pins and requirements."""

from .calls import Verdict as Verdict  # pickles name it here
