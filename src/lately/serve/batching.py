"""Quick lists that are asked for at the same moment are made together. No request waits for company."""

import asyncio
from collections import defaultdict

from lately.serve import answers
from lately.serve.schemas import ListOptions
from lately.serve.service import Service

TOGETHER = 8
"""The model makes this many lists in one block, without starting threads."""


class Batcher:
    def __init__(self, service: Service) -> None:
        self._service = service
        self._waiting: dict[int, list[tuple[str, asyncio.Future[answers.Rows]]]] = defaultdict(list)

    def takes(self, user: str, options: ListOptions) -> bool:
        return options.n <= 100 and options.model_fields_set <= {"n"} and self._service.is_quick(user)

    def list_for(self, user: str, n: int) -> asyncio.Future[answers.Rows]:
        loop = asyncio.get_running_loop()
        if not self._waiting:  # after one more turn of the loop, which reads what has arrived meanwhile
            loop.call_soon(loop.call_soon, self._answer_all)
        self._waiting[n].append((user, answer := loop.create_future()))
        return answer

    def _answer_all(self) -> None:
        while self._waiting:
            n, asked = self._waiting.popitem()
            options = ListOptions(n=n)
            asked = [(user, answer) for user, answer in asked if not answer.cancelled()]
            for start in range(0, len(asked), TOGETHER):
                block = asked[start : start + TOGETHER]
                try:
                    lists = answers.lists(self._service.view, [user for user, _ in block], options)
                except Exception as error:
                    for _, answer in block:
                        answer.set_exception(error)
                else:
                    for user, answer in block:
                        answer.set_result(lists[user])
