"""Every parser under fuzzing, by name."""

from tests.fuzz import clusters, kernel, manifests, measurements, models, runtime

TARGETS = {
    name: target
    for module in (manifests, models, clusters, kernel, measurements, runtime)
    for name, target in module.TARGETS.items()
}
