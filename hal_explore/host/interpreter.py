from hal_explore.interpreter import Program as Program
from hal_explore.interpreter import call as call
from hal_explore.interpreter import holds as holds
