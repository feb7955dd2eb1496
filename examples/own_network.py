"""Build a residual network, compare its two kernels, and save it for the commands."""

from pathlib import Path

import convkernels as ck
from convkernels import data

block = ck.Residual([ck.GELU(), ck.Conv(3), ck.GELU(), ck.Conv(3)])
network = ck.Sequential(ck.Conv(4, stride=2), block, block, ck.ReLU(), ck.Dense(bias_var=0.01))

train = data.sample().train[:300]
for kind in ("nngp", "ntk"):
    model = ck.KernelClassifier(network, kind, alpha="auto").fit(train.images, train.labels)
    accuracy = (model.leave_one_out() == train.labels).mean()
    print(f"{kind}: leave-one-out accuracy {accuracy:.1%} with alpha = {model.alpha_:.1g}")

Path("network.json").write_text(ck.to_json(network))
print("Now try: convkernels evaluate fashion-mnist --train 2000 --network network.json")
