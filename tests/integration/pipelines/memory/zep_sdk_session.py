"""Every call that dryrig makes to Zep, made through the official SDK instead. Run as: API URL KEY SEEDS_JSON."""

import contextlib
import json
import sys
from importlib.metadata import version

import zep_cloud
from zep_cloud.client import Zep

api, url, key, seeds = sys.argv[1:]
assert url.startswith("http://127.0.0.1:")
zep = Zep(base_url=f"{url}/api/{api}", api_key=key)

if api == "v2":
    zep.user.add(user_id="ada")
    with contextlib.suppress(zep_cloud.BadRequestError):
        zep.user.add(user_id="ada")
    zep.thread.create(thread_id="chat", user_id="ada")
    added = zep.thread.add_messages("chat", messages=[zep_cloud.Message(**seed) for seed in json.loads(seeds)])
    while zep.task.get(added.task_id).status != "succeeded":
        pass
    messages = zep.thread.get("chat", lastn=100).messages
    episodes = zep.graph.episode.get_by_user_id("ada", lastn=100).episodes
    zep.thread.delete("chat")
    zep.user.delete("ada")
else:
    zep.user.create(user_id="ada")
    with contextlib.suppress(zep_cloud.ConflictError):
        zep.user.create(user_id="ada")
    user = zep.user.lookup(user_id="ada")
    with contextlib.suppress(zep_cloud.NotFoundError):
        zep.thread.lookup(thread_id="chat")
    thread = zep.thread.create(user_uuid=user.uuid_)
    zep.thread.get(thread.uuid_)
    added = zep.thread.add_messages(thread.uuid_, messages=[zep_cloud.AddMessage(**seed) for seed in json.loads(seeds)])
    while zep.task.get(added.task.uuid_).status != "succeeded":
        pass
    latest = {"page_size": 100, "order_by": "created_at", "order": "desc"}
    messages = zep.thread.list_messages(thread.uuid_, **latest).items
    episodes = zep.graph.episode.list(user.graph_uuid, **latest).items
    zep.thread.delete(thread.uuid_)
    zep.user.delete(user.uuid_)

print(json.dumps({"sdk": version("zep-cloud"), "processed": [item.processed for item in (*messages, *episodes)]}))
