"""Random operations from real threads and tasks, against a model of dicts and lists."""

import asyncio
import inspect
import json
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from underlay_config import snapshot

BODY = """
a = 0
b = None
quiet = 0  # @compile_ignored
from_env = Option(0, env="MODEL_FROM_ENV")
class inner:
    c = [0]
"""
START = {"a": 0, "b": None, "quiet": 0, "from_env": 1, "inner.c": [0]}
VALUES = {name: [0, 1, 2] for name in START}
VALUES |= {"b": [None, 1, 1.0, True], "inner.c": [[0], [1], []]}


class Actor:
    """A thread or task, and the model of its patches: (object, as made, as assigned)."""

    def __init__(self, layers=()):
        self.layers = [(patch, made, dict(now)) for patch, made, now in layers]


class Thread(Actor):
    def __init__(self):
        super().__init__()
        self.pool = ThreadPoolExecutor(1)

    async def do(self, function):
        return self.pool.submit(function).result()

    def stop(self):
        self.pool.shutdown()


class Task(Actor):
    def __init__(self, layers=()):
        super().__init__(layers)
        self.inbox = asyncio.Queue()
        self.task = asyncio.create_task(self.serve())

    async def serve(self):
        while True:
            function, answer = await self.inbox.get()
            try:
                answer.set_result(function())
            except Exception as error:
                answer.set_exception(error)

    async def do(self, function):
        answer = asyncio.get_running_loop().create_future()
        self.inbox.put_nowait((function, answer))
        return await answer

    def stop(self):
        self.task.cancel()


class Machine:
    def __init__(self, config, folder, seed):
        self.config, self.folder, self.random = config, folder, random.Random(seed)
        self.assigned, self.patches, self.hashes = {}, [], {}
        self.actors = [Thread(), Thread(), Task(), Task()]

    def changes(self):
        names = self.random.sample(sorted(START), self.random.randint(1, 3))
        return {name: self.random.choice(VALUES[name]) for name in names}

    def model_assign(self, actor, changes):
        for name, value in changes.items():
            holders = [self.assigned, *(now for _, _, now in actor.layers if name in now)]
            holders[-1][name] = value

    def overrides(self, actor):
        seen = {"from_env": 1} | self.assigned
        for _, _, now in actor.layers:
            seen |= now
        return seen

    def step_assign(self, actor):
        for name, value in (changes := self.changes()).items():
            holder = self.config.inner if "." in name else self.config
            setattr(holder, name.rpartition(".")[2], value)
        self.model_assign(actor, changes)

    def step_load(self, actor):
        self.config.load_config(changes := self.changes())
        self.model_assign(actor, changes)

    def step_load_file(self, actor):
        (self.folder / "step.json").write_text(json.dumps(changes := self.changes()))
        self.config.load_file(self.folder / "step.json")
        self.model_assign(actor, changes)

    def step_round_trip(self, actor):
        self.config.load_config(self.config.save_config())
        self.model_assign(actor, START | self.overrides(actor))

    def step_refused(self, actor):
        with pytest.raises(TypeError):
            self.config.load_config(self.changes() | {"quiet": "text"})

    def step_reset(self, actor):
        self.config.reset()
        self.assigned.clear()
        actor.layers = [(patch, made, dict(made)) for patch, made, _ in actor.layers]

    def step_enter(self, actor):
        self.patches.append((self.config.patch(changes := self.changes()), changes))
        patch, made = self.random.choice(self.patches[-4:])
        patch.__enter__()
        actor.layers.append((patch, made, dict(made)))

    def step_leave_in_any_order(self, actor):
        if actor.layers:
            patch = self.random.choice(actor.layers)[0]
            patch.__exit__(None, None, None)
            del actor.layers[max(i for i, layer in enumerate(actor.layers) if layer[0] is patch)]

    def step_leave(self, actor):
        if actor.layers:
            actor.layers.pop()[0].__exit__(None, None, None)

    def step_snapshot(self, actor):
        self.patches.append((snapshot(), self.overrides(actor)))

    def step_start_task(self, actor):
        if isinstance(actor, Task):
            self.actors.append(Task(actor.layers))
            if len(self.actors) > 6:
                self.actors.pop(2).stop()

    def check(self, actor):
        config, expected = self.config, START | self.overrides(actor)
        read = [config.a, config.b, config.quiet, config.from_env, config.inner.c]
        assert repr(read) == repr(list(expected.values()))
        assert repr(config.get_config_copy()) == repr(expected)
        del expected["quiet"]
        assert self.hashes.setdefault(repr(expected), config.get_hash()) == config.get_hash()

    async def run(self, count):
        steps = [step for name, step in inspect.getmembers(self) if name.startswith("step_")]
        try:
            for _ in range(count):
                actor, step = self.random.choice(self.actors), self.random.choice(steps)
                if step == self.step_start_task and actor is self.actors[2]:
                    continue  # The oldest task makes way for the new one, and so cannot start it.
                await actor.do(lambda actor=actor, step=step: step(actor))
                for actor in self.actors:
                    await actor.do(lambda actor=actor: self.check(actor))
        finally:
            for actor in self.actors:
                actor.stop()
        assert len(set(self.hashes.values())) == len(self.hashes) > 10


@pytest.mark.parametrize("seed", range(8))
def test_values_and_hashes_agree_with_the_model_at_each_step(make, monkeypatch, tmp_path, seed):
    monkeypatch.setenv("MODEL_FROM_ENV", "1")
    config = make(BODY)

    async def main():
        await Machine(config, tmp_path, seed).run(400)

    asyncio.run(main())
