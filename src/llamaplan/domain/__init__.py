"""The nouns, and the errors."""

from llamaplan.domain.build import Build, Dialect, Family
from llamaplan.domain.diagnosis import Diagnosis, Finding, SpeedCheck
from llamaplan.domain.errors import (
    DoesNotFitError,
    EngineError,
    InputError,
    LlamaplanError,
    StoreError,
)
from llamaplan.domain.machine import (
    Backend,
    Cpu,
    Device,
    Disk,
    Machine,
    Ram,
    Shell,
    System,
    VectorIsa,
)
from llamaplan.domain.measurement import Measurement, Outcome, Point, Run, Source
from llamaplan.domain.model import (
    FLOAT_TYPES,
    DraftFile,
    Layer,
    MetadataValue,
    Model,
    Tensor,
    TypeSource,
)
from llamaplan.domain.placement import HOST, NOT_LOADED, Placement, Site
from llamaplan.domain.prediction import (
    BlockPlace,
    DeviceMemory,
    Evidence,
    Lever,
    LeverSide,
    ModelInfo,
    Prediction,
    Rate,
    Reason,
    RemoteCommand,
    Speed,
    TimeShare,
)
from llamaplan.domain.recommendation import Choice, Quality, Recommendation, Role, Task
from llamaplan.domain.results import (
    Comparison,
    ComparisonRow,
    Gain,
    Result,
    Series,
    Serving,
    Sweep,
    Trial,
    Tuning,
    VerdictRow,
)
from llamaplan.domain.settings import ALL_LAYERS, LoadMode, Override, Settings
from llamaplan.domain.warnings import CodedWarning, Warn
from llamaplan.domain.workload import Goal, Probe, Request, Speculate, Test, Workload, WorkloadKind
