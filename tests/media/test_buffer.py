import threading

from streamseg.media.buffer import WeightedBuffer


def test_put_blocks_at_capacity_and_no_item_is_lost():
    buffer, written = WeightedBuffer(), []

    def fill_buffer():
        for number in range(1, 1001):
            buffer.put(number, 1 / 8)
            written.append(number)
        buffer.close()

    threading.Thread(target=fill_buffer).start()
    taken = []
    while number := buffer.take(10):
        taken.append(number)
        assert len(written) <= number + 8
    assert taken == list(range(1, 1001))
