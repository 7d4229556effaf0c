import math

import numpy as np
import pytest

from engine.geometry import Region, fit_similarity, iou, nearest_region, placement, transform_points


def random_region(rng):
    x, y = rng.uniform(-1e5, 1e5, 2)
    return Region(x, y, *rng.uniform(10, 5000, 2), rng.uniform(-180, 180), bool(rng.integers(2)))


def test_a_positive_angle_turns_clockwise_on_screen():
    assert np.allclose(Region(10, 20, 4, 2, 90).corners, [(11, 18), (11, 22), (9, 22), (9, 18)])


def test_a_mirror_swaps_left_and_right():
    assert np.allclose(Region(0, 0, 4, 2, 0, True).corners, [(2, -1), (-2, -1), (-2, 1), (2, 1)])


@pytest.mark.parametrize("seed", range(30))
def test_a_region_is_recovered_from_its_matrix(seed):
    rng = np.random.default_rng(seed)
    region = random_region(rng)
    size = np.multiply((region.width, region.height), rng.uniform(0.1, 3))
    recovered = nearest_region(placement(region, size), size)
    assert recovered.mirrored == region.mirrored
    assert recovered.angle == pytest.approx(region.angle)
    assert np.allclose(recovered.corners, region.corners)


@pytest.mark.parametrize("seed", range(30))
def test_least_squares_sees_through_noise(seed):
    rng = np.random.default_rng(seed)
    region = random_region(rng)
    matrix, points = placement(region, (region.width, region.height)), rng.uniform(0, 500, (200, 2))
    landed = transform_points(matrix, points)
    fitted = fit_similarity(points, landed + rng.normal(0, 2, landed.shape), region.mirrored)
    assert np.abs(transform_points(fitted, points) - landed).max() < 1.5


@pytest.mark.parametrize("seed", range(30))
def test_iou_of_a_slide_along_the_own_axis(seed):
    rng = np.random.default_rng(seed)
    region, share = random_region(rng), rng.uniform(0, 1)
    step = share * region.width * np.exp(1j * math.radians(region.angle))
    moved = Region(
        region.x + step.real, region.y + step.imag, region.width, region.height, region.angle
    )
    assert iou(region, moved) == pytest.approx((1 - share) / (1 + share), abs=1e-6)


def test_iou_of_a_square_and_its_eighth_turn():
    assert iou(Region(0, 0, 2, 2), Region(0, 0, 2, 2, 45)) == pytest.approx(math.sqrt(0.5))


@pytest.mark.parametrize("size", [0, -3, math.nan, math.inf])
def test_what_is_no_rectangle_overlaps_nothing(size):
    nothing = Region(5, 5, size, size)
    assert iou(nothing, nothing) == iou(nothing, Region(5, 5, 4, 4)) == 0
