"""All that a job needs of Paddle's private API.

No public call runs a job list, joins a Gloo ring without `fleet`, or starts a server from tables
that are given.
"""

import os

# Paddle reads this when it is imported.
os.environ.setdefault("GLOG_minloglevel", "2")
