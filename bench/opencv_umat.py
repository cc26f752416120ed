#!/usr/bin/env python3
"""Checks that OpenCV gives the same results through cv2.UMat as on its own CPU path.

    LD_LIBRARY_PATH=target/dist/lib CLOISON_CPU=only /usr/bin/python3 bench/opencv_umat.py [NAME ...]

OpenCV falls back to the CPU in silence, so each case must also launch a kernel, which the
loader's trace shows. Needs python3-opencv.
"""

import os
import sys
import tempfile
from collections.abc import Callable
from typing import Any

import cv2
import numpy as np

# OpenCV's two paths round differently, so they agree on average and not bit for bit.
ALLOWED_MEAN_ERROR = 0.002

rng = np.random.default_rng(1)


def picture(*shape: int) -> Any:
    noise = rng.integers(0, 256, shape, dtype=np.uint8)
    return cv2.normalize(cv2.GaussianBlur(noise, (0, 0), 3), None, 0, 255, cv2.NORM_MINMAX)


gray, other, colour, rgba = (
    picture(240, 320),
    picture(240, 320),
    picture(240, 320, 3),
    picture(240, 320, 4),
)
real, real2 = gray.astype(np.float32) / 255 + 0.1, other.astype(np.float32) / 255 + 0.1
wide = real.astype(np.float64)
moved = np.roll(gray, 2, axis=1)
box = np.ones((5, 5), np.uint8)
turn = cv2.getRotationMatrix2D((160, 120), 20, 1.1)
tilt = np.array([[1, 0.1, 3], [0.05, 1, 2], [1e-4, 0, 1]])

# Each is given what makes an operand of an array: cv2.UMat, or nothing at all.
CASES: dict[str, Callable[[Callable[[Any], Any]], Any]] = {
    "add": lambda m: cv2.add(m(gray), m(other)),
    "absdiff": lambda m: cv2.absdiff(m(colour), m(colour[::-1].copy())),
    "multiply": lambda m: cv2.multiply(m(wide), m(wide)),
    "divide": lambda m: cv2.divide(m(real), m(real2)),
    "addWeighted": lambda m: cv2.addWeighted(m(gray), 0.3, m(other), 0.6, 4),
    "compare": lambda m: cv2.compare(m(gray), m(other), cv2.CMP_GT),
    "bitwise": lambda m: cv2.bitwise_xor(m(gray), m(other)),
    "exp": lambda m: cv2.exp(m(real)),
    "log": lambda m: cv2.log(m(real)),
    "pow": lambda m: cv2.pow(m(real), 2.5),
    "magnitude": lambda m: cv2.magnitude(m(real), m(real2)),
    "sum": lambda m: cv2.sumElems(m(colour)),
    "minMaxLoc": lambda m: cv2.minMaxLoc(m(real))[:2],
    "countNonZero": lambda m: cv2.countNonZero(m(gray // 128)),
    "reduce": lambda m: cv2.reduce(m(real), 1, cv2.REDUCE_SUM),
    "transpose": lambda m: cv2.transpose(m(colour)),
    "flip": lambda m: cv2.flip(m(colour), -1),
    "split": lambda m: cv2.split(m(colour))[1],
    "LUT": lambda m: cv2.LUT(m(gray), m(np.arange(256, dtype=np.uint8)[None, ::-1].copy())),
    "inRange": lambda m: cv2.inRange(m(gray), 50, 150),
    "gemm": lambda m: cv2.gemm(
        m(real), m(real2.T.copy()), 1, m(np.ones((240, 240), np.float32)), 2
    ),
    "dft": lambda m: cv2.dft(m(real), flags=cv2.DFT_COMPLEX_OUTPUT),
    "border": lambda m: cv2.copyMakeBorder(m(colour), 3, 4, 5, 6, cv2.BORDER_REFLECT),
    "gray": lambda m: cv2.cvtColor(m(colour), cv2.COLOR_BGR2GRAY),
    "HSV": lambda m: cv2.cvtColor(m(colour), cv2.COLOR_BGR2HSV),
    "Lab": lambda m: cv2.cvtColor(m(colour), cv2.COLOR_BGR2Lab),
    "NV12": lambda m: cv2.cvtColor(m(gray), cv2.COLOR_YUV2BGR_NV12),
    "threshold": lambda m: cv2.threshold(m(gray), 99, 255, cv2.THRESH_TOZERO)[1],
    "blur": lambda m: cv2.blur(m(rgba), (7, 7)),
    "GaussianBlur": lambda m: cv2.GaussianBlur(m(colour), (5, 5), 1.2),
    "medianBlur": lambda m: cv2.medianBlur(m(gray), 5),
    "bilateral": lambda m: cv2.bilateralFilter(m(gray), 5, 30, 30),
    "filter2D": lambda m: cv2.filter2D(m(real), -1, np.eye(5, dtype=np.float32)),
    "Sobel": lambda m: cv2.Sobel(m(gray), cv2.CV_32F, 1, 0),
    "Laplacian": lambda m: cv2.Laplacian(m(gray), cv2.CV_16S, ksize=5),
    "erode": lambda m: cv2.erode(m(gray), box),
    "Canny": lambda m: cv2.Canny(m(gray), 30, 90),
    "Harris": lambda m: cv2.cornerHarris(m(real), 3, 3, 0.04),
    "resize": lambda m: cv2.resize(m(colour), (200, 333)),
    "resizeArea": lambda m: cv2.resize(m(gray), (100, 90), interpolation=cv2.INTER_AREA),
    "warpAffine": lambda m: cv2.warpAffine(m(gray), turn, (320, 240)),
    "warpPerspective": lambda m: cv2.warpPerspective(m(real), tilt, (320, 240)),
    "remap": lambda m: cv2.remap(m(gray), m(real * 200), m(real2 * 200), cv2.INTER_NEAREST),
    "pyrDown": lambda m: cv2.pyrDown(m(colour)),
    "pyrUp": lambda m: cv2.pyrUp(m(gray)),
    "integral": lambda m: cv2.integral(m(gray)),
    "equalizeHist": lambda m: cv2.equalizeHist(m(gray)),
    "CLAHE": lambda m: cv2.createCLAHE().apply(m(gray)),
    "matchTemplate": lambda m: cv2.matchTemplate(
        m(gray), m(gray[9:20, 9:20].copy()), cv2.TM_CCOEFF_NORMED
    ),
    "Farneback": lambda m: cv2.calcOpticalFlowFarneback(
        m(gray), m(moved), m(np.zeros((240, 320, 2), np.float32)), 0.5, 2, 13, 3, 5, 1.1, 0
    ),
    "match": lambda m: [
        d.trainIdx for d in cv2.BFMatcher().match(m(real[:, :64].copy()), m(real2[:, :64].copy()))
    ],
}


def numbers(result: Any) -> Any:
    return np.asarray(result.get() if isinstance(result, cv2.UMat) else result, np.float64).ravel()


def traced(name: str) -> tuple[Any, int]:
    """Returns a case's result through OpenCL, and the number of kernels that it launched."""
    terminal = os.dup(2)
    with tempfile.TemporaryFile() as trace:
        os.dup2(trace.fileno(), 2)
        try:
            result = numbers(CASES[name](cv2.UMat))
        finally:
            os.dup2(terminal, 2)
            os.close(terminal)
        trace.seek(0)
        return result, trace.read().count(b"] clEnqueueNDRangeKernel(")


def main() -> None:
    os.environ.setdefault("OPENCV_OPENCL_DEVICE", ":CPU:")
    os.environ["OPENCV_OPENCL_ABORT_ON_BUILD_ERROR"] = "1"
    os.environ["OPENCV_OPENCL_CACHE_ENABLE"] = "0"
    os.environ["CLOISON_TRACE"] = "1"
    names, failed = sys.argv[1:] or list(CASES), []
    for name in names:
        got, launches = traced(name)
        expected = numbers(CASES[name](lambda array: array))
        error = np.abs(got - expected).mean() / np.abs(expected).mean()
        print(f"{name:16} {launches:3} launches, mean error {error:.1e}", flush=True)
        if launches == 0 or not error < ALLOWED_MEAN_ERROR:
            failed.append(name)
    print(f"these differ or did not use OpenCL: {failed}" if failed else f"all {len(names)} agree")
    # The trace of OpenCV's clean-up is of no interest.
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)
    sys.exit(1 if failed else 0)


if __name__ == "__main__":
    main()
