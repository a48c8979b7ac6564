"""A workload, as it meets the flags that the user gave."""

from collections.abc import Iterator
from dataclasses import replace

from llamaplan.basics.sizes import short_tokens
from llamaplan.cost import Layout
from llamaplan.domain import CodedWarning, Request, Settings, Warn, Workload
from llamaplan.workflows.support.plan_tasks import check_slots


def with_workload(settings: Settings, workload: Workload) -> Settings:
    """The workload's context and users, where the flags leave those open."""
    if settings.context is None and workload.context is not None:
        settings = replace(settings, context=workload.context * workload.users)
    if settings.slots is None and workload.users > 1:
        settings = replace(settings, slots=workload.users)
    return settings


def request_for(layout: Layout, workload: Workload) -> Request:
    check_slots(layout.slots, workload)
    each = min(layout.slot_context, layout.placement.context // workload.users)
    return replace(workload.within(max(each, 1)), context=layout.placement.context)


def context_warnings(settings: Settings, workload: Workload) -> Iterator[CodedWarning]:
    own, asked = settings.context, workload.context
    if own and asked and own != asked * workload.users:
        yield Warn.CONTEXT_FROM_FLAGS(own=own, asked=short_tokens(asked))
