from support.responses import *  # noqa: F403
