import numba
import numpy as np
import pytest
from scipy.interpolate import BSpline

from simstudy.estimators._index_search import products, spline_sums
from simstudy.estimators._index_search.descent import sorted_regression
from simstudy.estimators._numerics import cholesky
from simstudy.estimators._numerics.splines import clamped_basis, locate


@pytest.mark.parametrize("degree", [1, 2, 3])
@pytest.mark.parametrize("n_knots", [2, 9])
def test_products_match_those_of_scipys_design_matrix(degree, n_knots):
    rng = np.random.default_rng(n_knots + degree)
    knots = np.linspace(-1, 1, n_knots) + rng.uniform(-0.1, 0.1, n_knots)
    x, other, weights = rng.uniform(-1.2, 1.2, 60), rng.uniform(0, 1, 60), rng.random(60)
    size = n_knots + degree - 1
    splines = BSpline(np.pad(knots, degree, mode="edge"), np.eye(size), degree)
    B, basis, location = splines(x), clamped_basis(knots, degree), locate(x, knots)

    c = rng.normal(size=size)
    spline = spline_sums.Spline(knots, basis, c)
    np.testing.assert_allclose(spline(x), B @ c, atol=1e-11)
    np.testing.assert_allclose(spline.derivative(x), splines(x, 1) @ c, atol=1e-10)
    assert spline(x[0]) == spline(x.reshape(6, 10))[0, 0]

    rows = rng.normal(size=(3, 60))
    np.testing.assert_allclose(
        spline_sums.project(location, basis, weights, rows), rows * weights @ B, atol=1e-10
    )
    coefficients, left = rng.normal(size=(3, size)), rows.copy()
    spline_sums.subtract_splines(left, location, basis, coefficients)
    np.testing.assert_allclose(left, rows - coefficients @ B.T, atol=1e-10)

    out = np.zeros((2 * size, 2 * size))
    right = np.zeros(2 * size)
    spline_sums.add_normal_equations(out, right, size, location, basis, weights, other)
    np.testing.assert_allclose(right, np.append(np.zeros(size), other @ B), atol=1e-10)
    spline_sums.add_cross_gram(out, size, 0, location, locate(other, knots), basis)
    np.testing.assert_allclose(out[size:, size:], np.tril((B.T * weights) @ B), atol=1e-10)
    np.testing.assert_allclose(out[size:, :size], B.T @ splines(other), atol=1e-10)
    assert not out[:size].any()

    matrix = rng.normal(size=(size, size))
    expected = np.diagonal(B @ matrix @ B.T)
    np.testing.assert_allclose(spline_sums.quadratic_form(location, basis, matrix), expected, atol=1e-9)
    with_slopes = spline_sums.project(location, spline_sums.derivative_basis(basis), np.ones(60), rows)
    np.testing.assert_allclose(with_slopes, rows @ splines(x, 1), atol=1e-9)


@pytest.mark.parametrize("n_knots", [2, 7])
def test_the_regression_on_a_sorted_index_matches_least_squares(n_knots):
    rng = np.random.default_rng(n_knots)
    x, y, knots = np.sort(rng.uniform(-1.2, 1.2, 90)), rng.normal(size=90), np.linspace(-1, 1, n_knots)
    splines = BSpline(np.pad(knots, 3, mode="edge"), np.eye(n_knots + 2), 3)
    expected = np.linalg.lstsq(splines(x), y)[0]
    coefficients, explained, steepness = sorted_regression(x, knots, y)
    np.testing.assert_allclose(coefficients, expected, atol=1e-6)
    assert explained == pytest.approx(np.sum((splines(x) @ expected) ** 2))
    assert steepness == pytest.approx(np.sum((splines(x, 1) @ expected) ** 2))


@pytest.mark.parametrize("knots", [[-1, 1], [-1, 0, 1], np.linspace(-1, 1, 12), [-3, -1, -0.5, 0, 0.5, 2]])
def test_even_knots_are_located_like_any_others(knots):
    x, knots = np.append(np.random.default_rng(0).normal(size=99), [1e300, -1e300]), np.array(knots, float)
    np.testing.assert_array_equal(spline_sums.locate_evenly(x, knots), locate(x, knots))


def test_the_vector_outer_product_adds_to_one_row_and_checks_its_bounds():
    @numba.njit(boundscheck=True)
    def add(array, row):
        products.add_outer(array, row, (2.0, 3.0), (1.0, 10.0, 100.0))

    array = np.ones((3, 7))
    add(array, 1)
    assert array.tolist() == [[1] * 7, [3, 21, 201, 4, 31, 301, 1], [1] * 7]
    for too_small in (np.ones((1, 7)), np.ones((3, 5))):
        with pytest.raises(IndexError):
            add(too_small, 1)


@pytest.mark.parametrize(("size", "n"), [(1, 1), (4, 37), (9, 100)])
def test_lower_products_match_numpy(size, n):
    left, right = np.random.default_rng(n).normal(size=(2, size, n))
    out = np.ones((size + 2, size + 2))
    products.add_lower_products(out, 2, left, right)
    np.testing.assert_allclose(out, 1 + np.pad(np.tril(left @ right.T), (2, 0)), atol=1e-12)


@pytest.mark.parametrize(("size", "n"), [(1, 1), (5, 1300)])
def test_the_weighted_gram_matrix_matches_numpy(size, n):
    rng = np.random.default_rng(n)
    rows, weights = rng.normal(size=(size, n)), rng.normal(size=n)
    np.testing.assert_allclose(products.weighted_gram(rows, weights), rows * weights @ rows.T, atol=1e-10)


@pytest.mark.parametrize("size", [1, 4, 30])
def test_cholesky_solves_like_numpy(size):
    rng = np.random.default_rng(size)
    root, rows = rng.normal(size=(size, 2 * size)), rng.normal(size=(3, size))
    expected = np.linalg.solve(root @ root.T, rows.T).T
    lower = np.tril(root @ root.T)
    cholesky.factorise(lower)
    cholesky.solve(lower, rows)
    np.testing.assert_allclose(rows, expected, atol=1e-10)


def test_an_unknown_without_a_pivot_solves_to_zero():
    lower, rows = np.array([[1.0, 1, 0], [1, 1, 0], [0, 0, 4]]), np.array([[3.0, 3, 8]])
    cholesky.factorise(lower)
    cholesky.solve(lower, rows)
    assert rows.tolist() == [[3, 0, 2]]
