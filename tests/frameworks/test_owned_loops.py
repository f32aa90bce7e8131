"""Frameworks that run the backward pass for a program. Each test sets right beside wrong."""

import textwrap

import pytest

from tests.support.programs import check

PRELUDE = """\
import torch
from torch import nn
net = nn.Sequential(nn.Linear(2, 2), nn.Tanh(), nn.Linear(2, 1))
opt = torch.optim.SGD(net.parameters(), lr=0.1)
data = torch.utils.data.DataLoader(torch.randn(64, 2), batch_size=4)
"""
MODULE = """
import lightning as L
from lightning.pytorch.trainer.states import RunningStage
class Base(L.LightningModule):
    def __init__(self):
        super().__init__()
        self.net, self.kept = net, None
    def training_step(self, batch, batch_idx):
        return self(batch).sum()
    def validation_step(self, batch, batch_idx):
        self(batch)
    def configure_optimizers(self):
        return opt
"""


def rules(*parts):
    text = PRELUDE + "".join(map(textwrap.dedent, parts))
    return {each.rule for each in check({"main.py": text}).findings}


@pytest.mark.parametrize("batches", ["data", "[torch.ones(2)] * 8"])
@pytest.mark.parametrize(
    ("period", "before", "after", "expected"),
    [
        ("4", "pass", "opt.zero_grad()", set()),
        ("4", "pass", "if (i + 1) % 4 == 0: opt.zero_grad()", set()),
        ("4", "pass", "if engine.sync_gradients: net.zero_grad()", set()),
        ("int(input())", "pass", "opt.zero_grad()", set()),
        ("1", "opt.zero_grad()", "pass", set()),
        ("4", "opt.zero_grad()", "pass", {"gradients-discarded"}),
        ("4", "pass", "net.zero_grad()", {"gradients-discarded"}),
        ("4", "pass", "pass", {"gradients-not-cleared"}),
    ],
)
def test_accelerate_steps_and_clears_only_at_syncs(batches, period, before, after, expected):
    program = f"""
        from accelerate import Accelerator
        engine = Accelerator(gradient_accumulation_steps={period})
        net, opt = engine.prepare(net, opt)
        for i, batch in enumerate({batches}):
            with engine.accumulate(net):
                {before}
                engine.backward(net(batch).sum())
                opt.step()
                {after}
    """
    assert rules(program) == expected


@pytest.mark.parametrize(
    ("clearing", "expected"), [("opt.zero_grad()", set()), ("pass", {"gradients-not-cleared"})]
)
class TestEngines:
    def test_fabric(self, clearing, expected):
        program = f"""
            from lightning_fabric import Fabric
            def train(fabric, net, opt):
                net, opt = fabric.setup(net, opt)
                for batch in fabric.setup_dataloaders(data):
                    {clearing}
                    fabric.backward(net(batch).sum())
                    fabric.clip_gradients(net, opt, max_norm=1.0)
                    opt.step()
            Fabric().launch(train, net, opt)
        """
        assert rules(program) == expected

    def test_apex(self, clearing, expected):
        program = f"""
            from apex import amp
            net, opt = amp.initialize(net, opt, opt_level="O1")
            for batch in data:
                {clearing}
                with amp.scale_loss(net(batch).sum(), opt) as scaled:
                    scaled.backward()
                nn.utils.clip_grad_norm_(amp.master_params(opt), 1.0)
                opt.step()
        """
        assert rules(program) == expected


@pytest.mark.parametrize(
    ("condition", "expected"), [("True", set()), ("input()", {"saved-tensor-overwritten"})]
)
def test_apex_saves_copies_only_where_it_is_on(condition, expected):
    program = f"""
        from apex import amp
        if {condition}:
            net, opt = amp.initialize(net, opt)
        batch = torch.ones(4, 2)
        loss = net(batch).sum()
        batch += 1
        loss.backward()
    """
    assert rules(program) == expected


@pytest.mark.parametrize(
    ("guard", "expected"),
    [
        ("self.training", set()),
        ("self.trainer.training", set()),
        ("not (self.trainer.validating or self.trainer.sanity_checking)", set()),
        ("self.trainer.state.stage == RunningStage.TRAINING", set()),
        ("torch.is_grad_enabled()", set()),
        ("True", {"gradient-cut"}),
    ],
)
def test_a_shared_step_knows_its_stage(guard, expected):
    program = f"""
        class Net(Base):
            automatic_optimization = False
            def forward(self, batch):
                loss = self.net(batch).sum()
                if {guard}:
                    opt.zero_grad()
                    self.manual_backward(loss)
                    opt.step()
                return loss
        L.Trainer().fit(Net(), data, data)
    """
    assert rules(MODULE, program) == expected


@pytest.mark.parametrize(
    ("stale", "run", "expected"),
    [
        ("False", "L.Trainer().validate(model, data)", {"inference-tensor-used"}),
        ("False", "L.Trainer(inference_mode=False).validate(model, data)", set()),
        ("False", "L.Trainer().fit(model, data, data)", set()),
        ("self.kept.is_inference()", "L.Trainer().validate(model, data)", set()),
    ],
)
def test_only_evaluation_outside_fit_is_in_inference_mode(stale, run, expected):
    program = f"""
        class Net(Base):
            def forward(self, batch):
                if self.kept is None or {stale}:
                    self.kept = torch.ones(1).cos()
                return self.net(batch) * self.kept
        model = Net()
        {run}
        L.Trainer().fit(model, data)
    """
    assert rules(MODULE, program) == expected


@pytest.mark.parametrize(("callbacks", "expected"), [("[Cut()]", set()), ("[]", {"graph-freed"})])
def test_callbacks_run(callbacks, expected):
    program = f"""
        class Net(Base):
            def forward(self, batch):
                self.kept = self.net(batch if self.kept is None else batch * self.kept)
                return self.kept
        class Cut(L.Callback):
            def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
                module.kept = module.kept.detach()
        L.Trainer(callbacks={callbacks}).fit(Net(), data)
    """
    assert rules(MODULE, program) == expected


@pytest.mark.parametrize(
    ("value", "expected"), [("loss", set()), ("loss.detach()", {"gradient-cut"})]
)
def test_hugging_face_differentiates_the_loss(value, expected):
    program = f"""
        from transformers import AutoModel, Trainer
        class Own(Trainer):
            def compute_loss(self, model, inputs, return_outputs=False, **options):
                loss, outputs = super().compute_loss(model, inputs, return_outputs=True)
                loss = loss.mean() + outputs.logits.pow(2).mean()
                return {value}
            def training_step(self, model, inputs, *rest):
                return super().training_step(model, inputs)
        Own(model=AutoModel.from_pretrained("some")).train()
    """
    assert rules(program) == expected
