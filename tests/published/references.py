"""The authors' own code, on folders that are given to it. It downloads and reports nothing."""

import nibabel as nib
import numpy as np
import SimpleITK as sitk  # noqa: N813
import torch
from nnunetv2.inference.predict_from_raw_data import nnUNetPredictor
from totalsegmentator import cnn


def nifti(paths, target):
    """A series as SimpleITK converts it, so that none of our geometry is in the reference."""
    sitk.WriteImage(sitk.ReadImage(sitk.ImageSeriesReader.GetGDCMSeriesFileNames(paths)), target)
    return nib.load(target)


def body_stats(image, modality, folder):
    return cnn.predict_all_body_stats_with_cnn(image, modality, model_dir=folder, device="cpu")


def predictor(folder, tile_step=0.5, mirror=True):
    found = nnUNetPredictor(
        tile_step, use_mirroring=mirror, device=torch.device("cpu"), allow_tqdm=False
    )
    name = next(folder.glob("fold_*/*.pth")).name
    found.initialize_from_trained_model_folder(str(folder), None, name)
    return found


def masks(found, array, spacing_mm):
    """nnU-Net's labels for [z, y, x]. It leaves torch with more threads, which is undone."""
    threads = torch.get_num_threads()
    labels = found.predict_single_npy_array(
        np.asarray(array, np.float32)[None], {"spacing": list(spacing_mm)}
    )
    torch.set_num_threads(threads)
    return labels
