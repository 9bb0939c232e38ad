"""Answers the screen's question on the monitor's thread, in the time that verdicts leave over."""

import asyncio
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from ktop.kube.errors import KtopError
from ktop.monitor.advice import is_wholly_idle
from ktop.monitor.answers import NO_ANSWERS, Answers, JobRemedies, Question
from ktop.monitor.log_tails import LogTails
from ktop.monitor.problems import find_problems
from ktop.monitor.remedies.root_causes import fixes_for
from ktop.monitor.remedies.search import remedies_for
from ktop.monitor.session import Session, until_set
from ktop.monitor.what_if.outcome import Work, what_if

T = TypeVar("T")
# While the cluster keeps changing, keeping an answer up to date takes about a tenth of the time.
_REST_PER_WORK = 8
_SHORTEST_REST = 1
_LONGEST_PAUSE = 0.3


class Advisor:
    def __init__(self, session: Session, on_answer: Callable[[], None]) -> None:
        self.answers = NO_ANSWERS
        self._session = session
        self._on_answer = on_answer
        self.log_tails = LogTails(session, self._show_log_tails)
        self._question = Question()
        self._is_asked = asyncio.Event()
        self._worked = 0.0
        self._last_step = 0.0

    def ask(self, question: Question) -> None:
        if question != self._question:
            self._question = question
            self._is_asked.set()
            self.log_tails.want(question.log)

    def _show_log_tails(self) -> None:
        self.answers = self.answers._replace(log_tails=self.log_tails.kept)
        self._on_answer()

    async def keep_answering(self) -> None:
        answered_from: tuple[object, ...] = ()
        while True:
            await until_set(self._is_asked, max(_SHORTEST_REST, _REST_PER_WORK * self._worked))
            if self._is_asked.is_set():
                # Where a search is slow, none is begun for the rows that a cursor only passes over.
                self._is_asked.clear()
                await asyncio.sleep(min(_LONGEST_PAUSE, self._last_step))
                if self._is_asked.is_set():
                    continue
            elif answered_from == self._what_the_answer_rests_on():
                continue
            answered_from, self._worked = self._what_the_answer_rests_on(), 0
            if answers := await self._unless_asked_again(self._answer(self._question)):
                is_news = not (answers.is_empty and self.answers.is_empty)
                # A log that came before its question was answered has not been shown yet.
                asks_for_a_log = answers.question.log and answers.question != self.answers.question
                self.answers = answers._replace(log_tails=self.log_tails.kept)
                if is_news or asks_for_a_log:
                    self._on_answer()

    def _what_the_answer_rests_on(self) -> tuple[object, ...]:
        """Not the picture itself, which would then be kept alive."""
        picture = self._session.picture
        if self._question.changes:  # Its picture takes the place of the real one, so it must follow all of that.
            return picture.revision, picture.time
        return picture.revision, picture.gpu_use

    async def _unless_asked_again(self, work: Work[Answers]) -> Answers | None:
        finishing, asking = asyncio.create_task(self.finish(work)), asyncio.create_task(self._is_asked.wait())
        try:
            await asyncio.wait([finishing, asking], return_when=asyncio.FIRST_COMPLETED)
            return finishing.result() if finishing.done() else None
        finally:
            finishing.cancel()
            asking.cancel()

    async def finish(self, work: Work[T]) -> T:
        """After each step, the cluster's changes and the screen get as much time as it took."""
        while True:
            began = time.thread_time()
            try:
                next(work)
            except StopIteration as end:
                result: T = end.value
                return result
            finally:
                self._last_step = time.thread_time() - began
                self._worked += self._last_step
            await asyncio.sleep(min(_LONGEST_PAUSE, self._last_step))

    def _answer(self, question: Question) -> Work[Answers]:
        monitor, picture, now = self._session.monitor, self._session.picture, self._session.now()
        if question.changes:
            try:
                return Answers(question, what_if=(yield from what_if(monitor, question.changes, now)))
            except KtopError as error:
                return Answers(question, what_if_fault=str(error))
        if not monitor.is_complete:
            return Answers(question)
        if question.wants_fixes:
            problems = find_problems(picture, picture.jobs.values())
            return Answers(
                question, fixes=(yield from fixes_for(monitor, problems, now, partial(is_wholly_idle, picture)))
            )
        view = picture.jobs.get(question.job)
        if not (view and view.finding):
            return Answers(question)
        remedies = yield from remedies_for(monitor, question.job, now, partial(is_wholly_idle, picture))
        return Answers(question, for_job=JobRemedies(view, remedies))
