"""Every kind of target is patched, stacked and undone in every order."""

import copy
import dataclasses
import functools
import inspect
import itertools
import pickle
import random
import types

import pytest

from underlay_patching import PatchError, patch

pytestmark = pytest.mark.usefixtures("small_heap")


class Callable:
    def __call__(self, x):
        return [x]


def world():
    module, lazy = types.ModuleType("made"), types.ModuleType("lazy")
    module.function = lambda x: [x]

    def load(name):
        if name != "function":
            raise AttributeError(name)
        lazy.function = lambda x: [x]
        return lazy.function

    lazy.__getattr__ = load

    class Meta(type):
        def of_meta(cls, x):
            return [x]

    class Base(metaclass=Meta):
        attribute = Callable()
        partial = functools.partialmethod(lambda self, _, x: [x], None)

        def method(self, x):
            return [x]

        @staticmethod
        def static(x):
            return [x]

        @classmethod
        def of_class(cls, x):
            return [x]

        @property
        def value(self):
            return [0]

        @functools.cached_property
        def cached(self):
            return [0]

    class Child(Base): ...

    class Slotted:
        __slots__ = ("function",)

    @dataclasses.dataclass(frozen=True)
    class Frozen:
        def method(self, x):
            return [x]

    instance, slotted = Child(), Slotted()
    instance.own = slotted.function = lambda x: [x]
    instance.bound = instance.method
    return types.SimpleNamespace(**locals(), frozen=Frozen())


METHODS = ["method", "static", "of_class", "attribute", "partial"]
PLACES = [
    *((owner, "function") for owner in ("module", "lazy", "slotted")),
    *itertools.product(["Base", "Child"], [*METHODS, "value", "cached"]),
    *(("instance", name) for name in (*METHODS, "own", "bound")),
    ("frozen", "method"),
]


def state(w):
    owners = w.module, w.lazy, w.Meta, w.Base, w.Child, w.instance, w.frozen
    stored = [*(pair for owner in owners for pair in vars(owner).items()), ("", w.slotted.function)]
    return [(name, id(value), repr(value)) for name, value in stored]


def use(w, owner, name):
    target = getattr(w, owner)
    found = getattr(target() if isinstance(target, type) else target, name)
    return found if name in ("value", "cached") else found(0)


def layer(w, owner, name, mark):
    handle = patch(getattr(w, owner), name, lambda *a, **k: [*handle.original(*a, **k), mark])
    return handle


@pytest.mark.parametrize(("owner", "name"), PLACES)
def test_three_layers_undo_in_every_order_and_leave_each_dict_as_it_was(owner, name):
    for order in itertools.permutations("abc"):
        w = world()
        before = state(w)
        handles = {mark: layer(w, owner, name, mark) for mark in "abc"}
        for mark in order:
            assert use(w, owner, name) == [0, *handles]
            handles.pop(mark).undo()
        assert state(w) == before
        assert use(w, owner, name) == [0]


def test_random_patches_across_a_hierarchy_agree_with_a_model():
    rng, w = random.Random(0), world()
    before, live = state(w), []
    owners = ["Base", "Child", "instance"]
    for mark in range(300):
        if live and rng.random() < 0.45:
            live.pop(rng.randrange(len(live)))[-1].undo()
        else:
            place = rng.choice(owners), rng.choice(METHODS)
            live.append((*place, mark, layer(w, *place, mark)))
        for depth, name in itertools.product(range(3), METHODS):
            marks = [m for owner in owners[: depth + 1] for *p, m, _ in live if p == [owner, name]]
            assert use(w, owners[depth], name) == [0, *marks]
    for *_, handle in live:
        handle.undo()
    assert state(w) == before


@pytest.mark.parametrize("name", ["method", "static", "of_class", "value", "cached"])
def test_a_member_stays_the_kind_that_it_was(name):
    w = world()
    kind = type(vars(w.Base)[name])
    for replacement in (lambda *a, **k: 1), vars(w.Base)[name]:
        with patch(w.Child, name, replacement):
            assert type(inspect.getattr_static(w.Child, name)) is kind


def test_a_replacement_of_another_kind_is_refused():
    with pytest.raises(PatchError, match="is a method, and the replacement a static method"):
        patch(world().Base, "method", staticmethod(lambda self, x: 0), force=True)


def test_a_method_of_the_metaclass_is_patched_there():
    w = world()
    with pytest.raises(PatchError, match="belongs to the metaclass"):
        patch(w.Base, "of_meta", lambda cls, x: cls)
    patch(w.Meta, "of_meta", lambda cls, x: cls)
    assert w.Child.of_meta(0) is w.Child


def test_a_class_method_gets_the_class_that_it_is_called_on():
    w = world()
    patch(w.Base, "of_class", lambda cls, x: cls)
    assert w.Child.of_class(0) is w.Child


class Account:
    stored = 1

    @property
    def balance(self):
        return self.stored

    @balance.setter
    def balance(self, value):
        self.stored = value

    def add(self, x):
        return self.stored + x

    def __len__(self):
        return 1


def subtract(self, x):
    return self.stored - x


def test_a_property_keeps_its_setter_and_a_new_one_is_checked():
    account = Account()
    with pytest.raises(PatchError, match="has a setter"):
        patch(Account, "balance", property(lambda self: 0))
    with pytest.raises(PatchError, match=r"in the setter, .*requires 'more'"):
        patch(Account, "balance", property(lambda self: 0, lambda self, value, more: 0))
    patch(Account, "balance", lambda self: -self.stored)
    account.balance = 5
    assert account.balance == -5


def test_the_receiver_may_have_any_name_and_reaches_a_callable_object():
    with patch(Account, "add", lambda account, x: x):
        assert Account().add(5) == 5
    with patch(Account, "add", functools.partial(subtract)):
        assert Account().add(5) == -4


def test_on_an_instance_the_replacement_may_take_self_or_not():
    account, other = Account(), Account()
    other.stored = 100
    examples = [((0,), {})]
    with patch(account, "add", subtract, examples=examples) as handle:
        assert (account.add(5), other.add(5), handle.original) == (-4, 105, Account.add)
    with patch(account, "add", lambda x: 2 * handle.original(x)) as handle:
        assert account.add(5) == 12
    with patch(account, "add", other.add):
        assert account.add(5) == 105
    with pytest.raises(PatchError):
        patch(account, "add", lambda self: 0)


def test_a_copy_of_a_patched_instance_is_patched_and_has_its_own_self():
    account = Account()
    patch(account, "add", subtract)
    for twin in copy.deepcopy(account), pickle.loads(pickle.dumps(account)):
        twin.stored = 10
        assert (twin.add(5), account.add(5)) == (5, -4)


@pytest.mark.parametrize(
    ("target", "name"), [(Account(), "balance"), (Account(), "__len__"), ([], "append")]
)
def test_an_instance_patch_that_could_not_work_is_refused(target, name):
    with pytest.raises(PatchError, match="patch the class"):
        patch(target, name, lambda *args, **kwargs: 0)


def test_shadowed_by_lists_the_subclasses_where_the_patch_never_runs():
    class Base:
        def f(self):
            return "original"

    class Plain(Base): ...

    class Own(Plain):
        def f(self): ...

    class Heir(Own): ...

    class Super(Base):
        def f(self):
            return super().f()

    class Explicit(Base):
        def f(self):
            return Base.f(self)

    class Blocked(Own):
        def f(self):
            return super().f()

    class Mixin:
        def f(self): ...

    class Mixed(Mixin, Base): ...

    handle = patch(Base, "f", lambda self: "patched")
    assert set(handle.shadowed_by) == {Own, Blocked, Mixed}
    assert {cls().f() for cls in (Plain, Super, Explicit)} == {"patched"}
    assert {cls().f() for cls in handle.shadowed_by} == {None}


def test_a_wrapper_that_someone_put_round_an_instance_patch_is_the_next_original():
    account = Account()
    patch(account, "add", subtract)
    inner = account.add
    account.add = functools.update_wrapper(functools.partial(lambda n: ["hook", inner(n)]), inner)
    with patch(account, "add", lambda *args: 0, force=True) as p:
        assert p.original(5) == ["hook", -4]
    account.add = inner
