"""Building a Lightning `Trainer` for one device, and running it so that signals stop it cleanly."""

import logging
import signal
import threading
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.fabric.utilities.warnings import PossibleUserWarning
from lightning.pytorch.plugins.environments import LightningEnvironment  # type: ignore[attr-defined]
from lightning.pytorch.utilities.exceptions import SIGTERMException

from common.errors import Interrupted
from common.settings import TrainerSettings

OnStep = Callable[[int], None]


def build_trainer(
    settings: TrainerSettings, device: torch.device, folder: Path, **arguments: Any
) -> Trainer:
    logging.getLogger("lightning.pytorch").setLevel(logging.WARNING)
    logging.getLogger("lightning.pytorch.utilities.rank_zero").setLevel(logging.WARNING)
    warnings.filterwarnings("ignore", category=PossibleUserWarning)
    warnings.filterwarnings("ignore", message=".*LeafSpec.*")  # Lightning's own use of torch
    # The compiler's advice on a GPU, which nobody who runs a grid can act on.
    warnings.filterwarnings("ignore", message=r"TensorFloat32 tensor cores|\s*Online softmax is")
    # A cell is one process whatever Slurm's variables say.
    environment = LightningEnvironment()
    environment.set_global_rank(0)
    plugins = [environment, *arguments.pop("plugins", ())]
    return Trainer(
        accelerator=device.type,
        devices=[device.index or 0] if device.type == "cuda" else 1,
        precision=settings.precision,
        plugins=plugins,
        default_root_dir=folder,  # under Slurm it would load any `hpc_ckpt_*` found there
        **arguments,
    )


def _on_sigterm(handler: Any) -> None:
    if threading.current_thread() is threading.main_thread():  # no other thread hears a signal
        signal.signal(signal.SIGTERM, handler)


class Termination:
    """Records SIGTERM, so that training can save at the end of its step and then stop."""

    def __init__(self) -> None:
        self.requested = False

    def listen(self) -> None:
        _on_sigterm(self._request)

    def _request(self, *_: object) -> None:
        self.requested = True

    @contextmanager
    def handle_signals(self) -> Iterator[None]:
        """Wrap `Trainer.fit`, so that SIGTERM and Ctrl-C both raise `Interrupted`.

        Lightning alone would exit with status 0 on SIGTERM and 1 on Ctrl-C.
        """
        handler = signal.getsignal(signal.SIGTERM)
        self.listen()
        try:
            yield
        except SIGTERMException:
            raise Interrupted from None
        except SystemExit as stop:
            if isinstance(stop.__context__, KeyboardInterrupt):
                raise Interrupted(signal.SIGINT) from None
            raise
        except Exception:
            if not self.requested:  # the same signal also kills a DataLoader's workers
                raise
        finally:
            _on_sigterm(handler)
        if self.requested:
            raise Interrupted
