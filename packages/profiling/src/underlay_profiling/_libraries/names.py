"""The names of automatic spans."""

from .._recording.recorder import GC_SPAN

TRAIN_STEP, EVAL_STEP = "train.step", "eval.step"
DATA_START, DATA_WAIT, FETCH, COLLATE = "data.start", "data.wait", "data.fetch", "data.collate"
FORWARD, LOSS, BACKWARD = "model.forward", "model.loss", "model.backward"
OPTIMIZER, CLOSURE = "optimizer.step", "optimizer.closure"
COPY, COMPILE = "device.copy", "torch.compile"
SAVES = SAVE, SAVE_TENSORS, SAVE_SHARDS = "torch.save", "safetensors.save", "checkpoint.save"
GC, IMPORT = GC_SPAN, "python.import"
COLLECTIVE = "dist."  # and then the function's name
GRADIENT_SYNC = COLLECTIVE + "all_reduce_gradients"
BACKGROUND = " (background)"  # ends the name in any thread but the one that runs the steps
