"""Reaches the executors only through --py-files."""


def words_of(text):
    return text.lower().split()
