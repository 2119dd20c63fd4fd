from .episodes import Episodes as Episodes
from .evaluation import evaluate_episodes as evaluate_episodes
from .exact import Setting as Setting
from .reading import read_episodes as read_episodes
from .result import EpisodeEvaluation as EpisodeEvaluation
from .simulation import simulate_episodes as simulate_episodes
