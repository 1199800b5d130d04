"""The openly licensed models that can be downloaded, each as `<ADDRESS>/<folder>.zip`."""

ADDRESS = "https://github.com/wasserth/TotalSegmentator/releases/download/v2.0.0-weights"
RELEASES = {
    "vertebrae": "Dataset297_TotalSegmentator_total_3mm_1559subj",
    "vertebrae-6mm": "Dataset298_TotalSegmentator_total_6mm_1559subj",
    "vertebrae-1.5mm": "Dataset292_TotalSegmentator_part2_vertebrae_1532subj",
}
