import physkern as pk
import pytest
from sklearn.gaussian_process.kernels import RBF
from sklearn.utils.estimator_checks import parametrize_with_checks


def expected_failures(estimator):
    if isinstance(estimator, pk.KernelRegressor):
        return {}
    return {"check_sample_weight_equivalence_on_dense_data": "weights are inverse variances, not counts of repeats"}


@pytest.mark.filterwarnings("ignore::physkern.ExtrapolationWarning", "ignore::physkern.ResolutionWarning")
@parametrize_with_checks(
    [pk.PhysicsInformedRegressor(), pk.KernelRegressor(RBF(3.0), alpha=1e-3, random_state=0)],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)
