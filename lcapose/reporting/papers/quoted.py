"""The figures that the clothing paper prints, in percent."""

YANG_RAMANAN = "Yang and Ramanan"
CLOTHING_PAPER = "clothing paper"

# Tables 2 and 3: torso, upper arms, lower arms, head and total.
BUFFY_PCP = {
    "Andriluka et al.": (90.7, 79.3, 41.2, 95.5, 73.5),
    "Sapp et al.": (100, 95.3, 63.0, 96.2, 85.5),
    YANG_RAMANAN: (100, 96.6, 70.9, 99.6, 89.1),
    CLOTHING_PAPER: (100, 97.1, 78.4, 99.1, 91.6),
}
DL_PCP = {
    "Andriluka et al.": (97.0, 91.7, 84.5, 94.0, 90.6),
    "Sapp et al.": (100, 88.5, 78.0, 87.6, 86.8),
    YANG_RAMANAN: (99.8, 95.7, 87.5, 95.6, 93.6),
    CLOTHING_PAPER: (100, 97.2, 91.3, 99.1, 95.7),
}

# Tables 4 and 5: the F1 scores of sleeve, neckline and pattern, and their mean.
BUFFY_F1 = {
    "Andriluka et al. + K-Means": (24.1, 26.6, 34.2, 28.3),
    "Sapp et al. + K-Means": (22.9, 27.9, 40.5, 30.4),
    "Yang and Ramanan + K-Means": (38.3, 25.7, 22.6, 28.9),
    "ground truth + K-Means": (34.7, 36.1, 39.5, 36.8),
    CLOTHING_PAPER: (55.6, 68.8, 80.8, 68.4),
}
DL_F1 = {
    "Andriluka et al. + K-Means": (27.5, 31.7, 27.6, 28.9),
    "Sapp et al. + K-Means": (34.9, 30.5, 23.8, 29.7),
    "Yang and Ramanan + K-Means": (43.2, 28.6, 35.8, 35.9),
    "ground truth + K-Means": (31.0, 29.8, 26.1, 28.9),
    CLOTHING_PAPER: (57.2, 60.3, 74.7, 64.1),
}
