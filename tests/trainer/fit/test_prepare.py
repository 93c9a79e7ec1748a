import numpy as np
import pytest
from scipy import ndimage

from rimewatch_trainer.fit.prepare import fit_preparation, tab2img_cell
from rimewatch_trainer.recipe import Prepare
from tests.support.training import dataset, flows


def prepared(data, values=None, pixels=None, **settings):
    return fit_preparation(Prepare(**settings), data, pixels).apply(data.values if values is None else values)


def resized(image):
    return ndimage.zoom(image, 16 / len(image), order=1, mode="nearest", grid_mode=True).ravel()


def test_capping_clips_new_rows_at_the_training_rows_limits():
    data = dataset([[8], [12]], [0, 1])
    assert prepared(data, np.array([[-50], [11], [900]], np.float32), cap_z=3).ravel().tolist() == [4, 11, 16]


def test_scaling_counts_a_weight_as_copies():
    weighted, copied = dataset([[1], [5]], [0, 1], [3, 1]), dataset([[1], [1], [1], [5]], [0, 0, 0, 1])
    assert prepared(weighted, scale="standard") == pytest.approx(prepared(copied, scale="standard")[2:])


def test_tab2img_fills_a_square_from_its_corner():
    square = np.zeros((3, 3), int)
    for rank in range(1, 10):
        square[tab2img_cell(rank)] = rank
    assert square.tolist() == [[1, 2, 5], [3, 4, 7], [6, 8, 9]]


def test_tab2img_is_the_resized_square_of_features_by_correlation():
    data = flows()
    scaled = prepared(data, scale="minmax")
    order = np.argsort([-np.corrcoef(column, data.labels)[0, 1] for column in scaled.T])
    square = np.zeros((3, 3))
    for rank, feature in enumerate(order, 1):
        square[tab2img_cell(rank)] = scaled[7, feature]
    assert prepared(data, image="tab2img")[7] == pytest.approx(resized(square), abs=1e-6)


def test_gaf_is_the_resized_field_of_summed_angles():
    data = flows()
    angles = np.arccos(prepared(data, scale="minmax")[7].astype(float))
    expected = resized(np.cos(angles[:, None] + angles))
    assert prepared(data, image="gaf")[7] == pytest.approx(expected, abs=1e-5)
    assert prepared(data, pixels=[3, 200], image="gaf")[7] == pytest.approx(expected[[3, 200]], abs=1e-5)
