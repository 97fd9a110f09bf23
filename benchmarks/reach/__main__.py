"""The command line: one subcommand a scenario."""

import click

from .scenarios.asv_suite import asv_suite
from .scenarios.capacity import capacity
from .scenarios.command import command
from .scenarios.compilers import compilers
from .scenarios.dashboard import dashboard
from .scenarios.dashboard_asv import publish
from .scenarios.detection import detection
from .scenarios.engines import engines
from .scenarios.explain import explain, from_model
from .scenarios.explain_libraries import explain_libraries
from .scenarios.extension import extension
from .scenarios.gate import gate
from .scenarios.gpu import gpu
from .scenarios.hidden import hidden
from .scenarios.history import history
from .scenarios.hunt import equal_environments, in_compare, known_regressions
from .scenarios.imports import imports
from .scenarios.language_models import decoding_step, model_equal, model_upgrade
from .scenarios.log_cost import log_cost
from .scenarios.nights import bisect, nights
from .scenarios.numpy_upgrade import numpy_upgrade
from .scenarios.operators import agreement, equal, models, operators, releases
from .scenarios.overhead import overhead
from .scenarios.peers import peers
from .scenarios.planted_steps import planted_steps
from .scenarios.ranking import ranking, ties, watch
from .scenarios.ray_overhead import ray_overhead
from .scenarios.samples import samples
from .scenarios.scale import scale
from .scenarios.sizes import sizes
from .scenarios.small import small
from .scenarios.stored_runs import stored_runs
from .scenarios.threaded import threaded
from .scenarios.writers import branch, kills, writers

main = click.Group(
    help="Measure Paceline against its targets. A scenario exits 1 when it misses one.",
    commands=[
        gate,
        peers,
        hidden,
        small,
        threaded,
        gpu,
        extension,
        command,
        compilers,
        overhead,
        scale,
        numpy_upgrade,
        asv_suite,
        sizes,
        samples,
        history,
        imports,
        engines,
        branch,
        writers,
        kills,
        log_cost,
        stored_runs,
        operators,
        equal,
        agreement,
        models,
        releases,
        known_regressions,
        equal_environments,
        in_compare,
        detection,
        planted_steps,
        bisect,
        nights,
        dashboard,
        publish,
        ray_overhead,
        capacity,
        explain,
        explain_libraries,
        from_model,
        model_upgrade,
        decoding_step,
        model_equal,
        ranking,
        ties,
        watch,
    ],
    context_settings={"show_default": True},
)

if __name__ == "__main__":
    main()
