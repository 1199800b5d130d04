"""A bounded cache of images that makes each one once, however many threads ask for it."""

import threading
from collections import OrderedDict
from collections.abc import Callable

from service.imaging.hounsfield import Marked


class ImageCache:
    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._images: OrderedDict[int, Marked] = OrderedDict()
        self._lock = threading.Lock()
        self._making: dict[int, threading.Lock] = {}

    def get(self, index: int, make: Callable[[int], Marked]) -> Marked:
        with self._lock:
            making = self._making.setdefault(index, threading.Lock())
        with making:
            with self._lock:
                if index in self._images:
                    self._images.move_to_end(index)
                    return self._images[index]
            image = make(index)
            with self._lock:
                self._images[index] = image
                if len(self._images) > self._capacity:
                    self._images.popitem(last=False)
            return image
