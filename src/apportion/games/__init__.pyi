from .classic import Airport as Airport
from .classic import Gloves as Gloves
from .classic import Voting as Voting
from .hull import HullArea as HullArea
from .hull import HullPerimeter as HullPerimeter
from .incremental import IncrementalModel as IncrementalModel
