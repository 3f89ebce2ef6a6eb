"""Grouping files by talker, room or noise recording, and assigning the groups to splits.

A wrong grouping puts one talker or room into both splits without any symptom. So if names
support two groupings, the coarser one is used where it contains the other, and otherwise they are
refused.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from enum import StrEnum
from itertools import groupby, takewhile, zip_longest
from pathlib import Path, PurePosixPath

import numpy as np

from optenh.errors import InputError
from optenh.scenes.base import Split, report_warning


class GroupKind(StrEnum):
    """What the files of one group have in common."""

    TALKER = "talker"
    ROOM = "room"
    NOISE = "noise"


# The patterns below apply to lower-case names.

# Naming conventions that state the group. They are searched for in a file's relative path.
EXPLICIT_LABEL_PATTERNS = {
    GroupKind.TALKER: (
        r"(?:^|/)((?:talker|speaker|spkr?|subject)(?:[-_ ](?!data|train|test)[^/]+|(?:id)?\d+))/",
        r"(?:^|/)(\d+)-\d+-0\d{3}\b[^/]*$",  # LibriSpeech
        r"(?:^|/)(\d+)_\d+_\d{6}_\d{6}\b[^/]*$",  # LibriTTS
        r"(?:^|/)(p[23]\d\d|s5)_\d{3}[^/]*$",  # VCTK and VoiceBank
        r"(?:^|/)([fm][a-z]{3}\d)[/_]s[aix]\d+\.[^/]*$",  # TIMIT
        r"(?:^|/)(id\d{5})/",  # VoxCeleb
        r"(?<![a-z])((?:talker|speaker|spkr?|reader)[-_ ]?\d+)[^/]*$",
    ),
    GroupKind.ROOM: (
        r"(?:^|/)(room(?:[-_ ]?\d+|[-_ ]?[a-h]))/",
        r"(?<![a-z])((?:sim|real|small|medium|large)?room\d+)[^/]*$",  # REVERB
    ),
}
# Names of a subset, a session, a device or a position, which are neither a talker nor a room.
AUXILIARY_NAME = re.compile(
    r"(session|sess?|day|week|take|part|batch|set|subset|dis[ck]|chapter|book|block|run|trial|dr"
    r"|rec|recording|utt|utterance|sentence|sample|clip|file|pos|position|loc|source|src|receiver"
    r"|rcv|ls|loudspeaker|mic|microphone|array|device|ch|channel|angle?|az|azimuth|dist|distance"
    r"|snr)(id)?([-_ ]?\d.*|[-_ ][a-z])?|angl[a-z]|(set|pos|mic|session)[a-d]"
    r"|(.*[-_ ])?(train|training|tune|test|dev|eval|val|valid|validation)(set)?([-_ \d].*)?"
    r"|(wav|flac|audio|data|speech|rir|ir|brir|response)s?|wav\d+.*|clean|noisy|male|female"
    r"|near|far|close|mid|middle|left|right|front|back|rear|cent(er|re)|corner"
    r"|omni|cardioid|binaural|phone|mono|stereo|line|linear|circle|circular"
    r"|\d+(c?m|deg|db|k|khz|ms)|(19|20)\d\d[-_.]?[01]\d[-_.]?[0-3]\d.*"
    r"|(mon|tues|wednes|thurs|fri|satur|sun)day"
)
ROOM_NAME = re.compile(
    r"(.*[-_ ])?([a-z]+room|office|hall|hallway|lecture|meeting|conference|seminar|booth|studio"
    r"|lab|kitchen|living|dining|lounge|lobby|foyer|corridor|stair(way|well|case)|church|chapel"
    r"|cathedral|aula|auditorium|theat(er|re)|library|cafe|cafeteria|restaurant|garage|gym"
    r"|anechoic)([-_ \d].*)?"
)
# Words that several talkers or rooms have in common, so they identify none.
CATEGORY_NAME = re.compile(
    r"talker|speaker|spkr?|subject|reader|room|(fe)?male|(wo)?m[ae]n|child|adult|boy|girl"
)
FIRST_WORD = re.compile(r"[^\W\d_]{3,}")
CHANNEL_NUMBER = re.compile(r"(?<![a-z])(?:ch|chan|channel|mic|microphone)[-_ ]?(\d+)")
REMEDIES = {
    GroupKind.TALKER: "put each talker's files in a subdirectory named talker-NAME",
    GroupKind.ROOM: (
        "write responses: {path: DIR, room: REGEX}, where REGEX matches the room's name in each "
        "file's relative path"
    ),
}
MAX_LISTED_LABELS = 3


class _AmbiguousNamesError(Exception):
    """The names do not determine the groups. The message gives the reason."""


def group_files(
    directory: Path, paths: Sequence[Path], kind: GroupKind, pattern: str | None = None
) -> dict[str, list[Path]]:
    """Return the files of each talker, room or noise recording, by the group's label.

    The first rule that applies decides: `pattern`, a known naming convention, the subdirectories,
    and the first word that varies and repeats in the file names.

    Args:
        directory: The directory that contains `paths`, at any depth.
        paths: The files.
        kind: What to group by. A noise recording is one file, or one file for each channel.
        pattern: A regular expression for `extract_label`.

    Returns:
        The groups, sorted by label. Files that are outside the talkers' subdirectories are omitted.

    Raises:
        InputError: The names are ambiguous, or `pattern` does not match one of them.
    """
    names = [path.relative_to(directory).as_posix() for path in paths]
    if pattern is not None:
        labels = [extract_label(pattern, name, kind) for name in names]
    elif kind is GroupKind.NOISE:
        labels = [_get_recording_label(name) for name in names]
    else:
        try:
            labels = find_explicit_labels(names, kind) or _infer_labels(names, kind)
        except _AmbiguousNamesError as error:
            raise InputError(
                f"can't tell the {kind} of each file in {directory}, so one {kind} could be in "
                f"both splits: {error}; {REMEDIES[kind]}"
            ) from None
    groups = defaultdict(list)
    for label, path in zip(_unify_case(labels), paths, strict=True):
        if label:
            groups[label].append(path)
    return dict(sorted(groups.items()))


def split_groups(
    group_sizes: Mapping[str, int], rng: np.random.Generator, test_fraction: float = 0.5
) -> dict[Split, list[str]]:
    """Assign entire groups to the splits. With two groups or more, neither split is empty.

    The largest group is assigned first, each to the split that is further below its fraction of
    the total size. Ties go to the test split.

    Args:
        group_sizes: The weight of each group, by label.
        rng: Orders the groups of equal size.
        test_fraction: Between 0 and 1, exclusive.
    """
    sorted_labels = sorted(group_sizes)
    labels = [sorted_labels[index] for index in rng.permutation(len(sorted_labels))]
    labels.sort(key=group_sizes.__getitem__, reverse=True)
    fractions = {Split.TEST: test_fraction, Split.TUNE: 1 - test_fraction}
    totals = dict.fromkeys(Split, 0)
    splits: dict[Split, list[str]] = {split: [] for split in Split}
    for size, equal_size_labels in groupby(labels, group_sizes.__getitem__):
        members = list(equal_size_labels)
        test_count = 0
        for _ in members:
            loads = {split: (totals[split] + size / 2) / fractions[split] for split in fractions}
            target = min(loads, key=loads.__getitem__)
            totals[target] += size
            if target is Split.TEST:
                test_count += 1
        splits[Split.TEST] += members[:test_count]
        splits[Split.TUNE] += members[test_count:]
    smaller, larger = sorted(splits.values(), key=len)
    if not smaller and len(larger) > 1:
        smaller.append(min(larger, key=group_sizes.__getitem__))
        larger.remove(smaller[0])
    return splits


def extract_label(pattern: str, name: str, key: str) -> str:
    """Return the text that `pattern` matches in `name`, or its capture groups joined by hyphens.

    Raises:
        InputError: There is no match. The message names `scenes.responses.<key>`.
    """
    match = re.search(pattern, name)
    label = "-".join(filter(None, match.groups() or [match[0]])) if match else ""
    if not label:
        raise InputError(
            f"scenes.responses.{key}: '{pattern}' does not match {name}; expected a match in "
            "each file's relative path"
        )
    return label


def find_explicit_labels(names: Sequence[str], kind: GroupKind) -> list[str] | None:
    """Return each relative path's talker or room if all follow a known convention, else None."""
    labels = []
    patterns = [re.compile(pattern, re.IGNORECASE) for pattern in EXPLICIT_LABEL_PATTERNS[kind]]
    for name in names:
        match = next(filter(None, (pattern.search(name) for pattern in patterns)), None)
        if match is None:
            return None
        labels.append(match[1])
    return _merge_variants(_unify_case(labels), kind)


def _unify_case(labels: Iterable[str]) -> list[str]:
    first_spellings: dict[str, str] = {}
    return [first_spellings.setdefault(label.casefold(), label) for label in labels]


def _merge_variants(labels: Sequence[str], kind: GroupKind) -> list[str]:
    """Give labels such as `anna_session1` and `anna_session2` their common part as the label."""
    base_names = {label: _strip_auxiliary_suffixes(label, kind) for label in set(labels)}
    variant_counts = Counter(name.casefold() for name in base_names.values())
    return _unify_case(
        base_names[label] if variant_counts[base_names[label].casefold()] > 1 else label
        for label in labels
    )


def _strip_auxiliary_suffixes(label: str, kind: GroupKind) -> str:
    for separator in re.finditer(r"(?<=.)[-_ .]+", label):
        parts = label[: separator.start()], label[separator.end() :]
        has_category = any(CATEGORY_NAME.fullmatch(part.casefold()) for part in parts)
        if _is_auxiliary(parts[1], kind) and not has_category:
            return _strip_auxiliary_suffixes(parts[0], kind)
    return label


def _merge_talkers_by_first_word(labels: Sequence[str]) -> list[str]:
    """Merge directories such as `anna_1`, `anna_loud`, `ben_1` and `ben_2`, with a warning.

    They may also be different talkers. Merging those only widens the intervals, whereas dividing
    one talker would invalidate them.
    """
    first_words = {}
    for label in set(labels):
        match = FIRST_WORD.match(label)
        is_name = match is not None and not CATEGORY_NAME.fullmatch(match[0].casefold())
        first_words[label] = match[0] if match and is_name else label
    words = [word.casefold() for word in first_words.values()]
    if len(set(words)) < 2 or not _has_repeats(words):
        return list(labels)
    report_warning(
        f"The directories {_format_labels(labels)} count as {len(set(words))} talkers, by their "
        f"first words. If each is a different talker, {REMEDIES[GroupKind.TALKER]}."
    )
    return [first_words[label] for label in labels]


def _get_recording_label(name: str) -> str:
    without_suffix = PurePosixPath(name).with_suffix("").as_posix()
    without_channel = re.sub(CHANNEL_NUMBER.pattern, "", without_suffix, flags=re.IGNORECASE)
    return without_channel.strip("-_ ./") or "recording"


def _infer_labels(names: Sequence[str], kind: GroupKind) -> list[str]:
    """Return each file's label from its subdirectories, or else from its name."""
    if not names:
        return []
    stems = [PurePosixPath(name).stem for name in names]
    directories = _list_informative_directories(names, kind)
    if not any(directories):
        return _infer_labels_from_stems(stems, kind)
    nested_indices = [index for index, parts in enumerate(directories) if parts]
    nested_labels = _infer_labels_from_directories(
        [directories[index] for index in nested_indices],
        [stems[index] for index in nested_indices],
        kind,
    )
    nested_labels = _merge_variants(_unify_case(nested_labels), kind)
    if kind is GroupKind.TALKER:
        nested_labels = _merge_talkers_by_first_word(nested_labels)
    labels = dict(zip(nested_indices, nested_labels, strict=True))
    other_indices = [index for index, parts in enumerate(directories) if not parts]
    if other_indices and kind is GroupKind.ROOM:
        other_stems = [stems[index] for index in other_indices]
        known_rooms = [_find_known_label(stem, nested_labels) for stem in other_stems]
        other_labels = (
            known_rooms if all(known_rooms) else _infer_labels_from_stems(other_stems, kind)
        )
        for index, known_room, label in zip(other_indices, known_rooms, other_labels, strict=True):
            labels[index] = known_room or label
    return [labels.get(index, "") for index in range(len(names))]


def _find_known_label(stem: str, labels: Iterable[str]) -> str:
    """Return the first of `labels` that is a word of `stem`, or an empty string."""
    words = _split_words(stem.casefold())
    return next((label for label in labels if label.casefold() in words), "")


def _list_informative_directories(names: Sequence[str], kind: GroupKind) -> list[list[str]]:
    """Return each file's parent directories, without auxiliary ones and those common to all."""
    parents = [name.split("/")[:-1] for name in names]
    common_count = _count_common_prefix(parents)
    parents = [parts[common_count:] for parts in parents]
    informative = [[part for part in parts if not _is_auxiliary(part, kind)] for parts in parents]
    if _is_majority([bool(parts) for parts in informative]):
        # Among other talkers' or rooms' directories, one named "hall" or "test" is a group too.
        informative = [parts or parents[index][:1] for index, parts in enumerate(informative)]
    common_count = _count_common_prefix(informative)
    return [parts[common_count:] for parts in informative]


def _infer_labels_from_directories(
    directories: Sequence[Sequence[str]], stems: Sequence[str], kind: GroupKind
) -> list[str]:
    """Return the outermost level, unless an inner level or the file names contradict it."""
    levels = [list(level) for level in zip_longest(*directories, fillvalue="")]
    outer_level, *inner_levels = levels
    if kind is GroupKind.ROOM:
        for level in levels:
            if all(level) and _are_room_names(level):
                return level
        if any(ROOM_NAME.fullmatch(label.casefold()) for label in outer_level):
            return outer_level
    for level in inner_levels:
        _check_not_crossed(outer_level, level)
    columns = _list_word_columns(stems, kind)
    if kind is GroupKind.ROOM:
        for column in columns:
            if all(column) and _are_room_names(column):
                # Rooms of one type in different directories may be the same room.
                _check_not_crossed(outer_level, column)
    # The same file names in several directories are the same texts or positions.
    if columns and len(set(stems)) == len(stems):
        has_numbered_names = all(re.fullmatch(r"[^\W_]+[-_ ]\d+", stem) for stem in stems)
        if has_numbered_names and not columns[0][0].isdigit():
            _check_not_crossed(outer_level, columns[0])
    return outer_level


def _infer_labels_from_stems(stems: Sequence[str], kind: GroupKind) -> list[str]:
    """Return the first word of the file names that varies and repeats."""
    columns = _list_word_columns(stems, kind)
    if len(stems) == 1 or not columns:
        common_name = stems[0][: _count_common_prefix(stems)].strip("-_ .")
        return [common_name or str(kind)] * len(stems)
    if kind is GroupKind.ROOM:
        for index, column in enumerate(columns):
            is_first_with_room = index == 0 and any(map(ROOM_NAME.fullmatch, column))
            if all(column) and (is_first_with_room or _are_room_names(column)):
                labels = column if _has_repeats(column) else _strip_numbers(column)
                if len(set(labels)) > 1:
                    return labels
    for index, column in enumerate(columns):
        is_room_id = kind is GroupKind.ROOM and all(word.startswith("room") for word in column)
        labels = column if is_room_id or _has_repeats(column) else _strip_numbers(column)
        if not all(labels) or len(set(labels)) < 2 or not (is_room_id or _has_repeats(labels)):
            continue
        # A number may count rooms, sources or takes. In "s1" and "r1", so may the letter.
        counter_pattern = r"[a-z]?\d*" if kind is GroupKind.ROOM else r"\d+|s[aix]\d*"
        if all(re.fullmatch(counter_pattern, label) for label in labels):
            break
        for later_column in [] if is_room_id else columns[index + 1 :]:
            words = [word if re.fullmatch(r"\D{2,}|room.*", word) else "" for word in later_column]
            _check_not_crossed(labels, words)
        return labels
    raise _AmbiguousNamesError(f"no word of the names {_format_labels(stems)} is clearly a {kind}")


def _list_word_columns(stems: Sequence[str], kind: GroupKind) -> list[list[str]]:
    """Return the nth lower-case word of all stems, for each n where it could be a label."""
    rows = [_split_words(stem.casefold()) for stem in stems]
    return [
        list(column)
        for column in zip_longest(*rows, fillvalue="")
        if len(set(column)) > 1
        and not _is_majority([_is_auxiliary(word, kind) for word in set(column) - {""}])
    ]


def _split_words(stem: str) -> list[str]:
    """Split at separators, but keep a short identifier with a preceding "room" or "pos"."""
    prefixes = "room|pos|position|source|src|mic|take|session"
    joined = re.sub(rf"(?<![a-z])({prefixes})[-_ ](\d+|[a-z])(?![a-z\d])", r"\1\2", stem)
    return re.findall(r"[^-_ .]+", joined)


def _is_auxiliary(name: str, kind: GroupKind) -> bool:
    is_room_of_talker = kind is GroupKind.TALKER and ROOM_NAME.fullmatch(name.casefold())
    return bool(is_room_of_talker or AUXILIARY_NAME.fullmatch(name.casefold()))


def _are_room_names(labels: Sequence[str]) -> bool:
    return _is_majority([bool(ROOM_NAME.fullmatch(label.casefold())) for label in set(labels)])


def _is_majority(flags: Sequence[bool]) -> bool:
    return 2 * flags.count(True) > len(flags)


def _has_repeats(labels: Sequence[str]) -> bool:
    """Return whether most files share their label with another file."""
    counts = Counter(labels)
    return _is_majority([counts[label] > 1 for label in labels])


def _count_common_prefix(sequences: Sequence[Sequence[str]]) -> int:
    """Return the number of leading elements that are equal in all sequences."""
    columns = zip(*sequences, strict=False)
    return len(list(takewhile(lambda column: len(set(column)) == 1, columns)))


def _strip_numbers(words: Sequence[str]) -> list[str]:
    return [word.rstrip("0123456789") for word in words]


def _check_not_crossed(labels: Sequence[str], alternatives: Sequence[str]) -> None:
    """Raise if grouping by `labels` would divide one of the groups that `alternatives` define."""
    labels_by_alternative = defaultdict(set)
    for label, alternative in zip(labels, alternatives, strict=True):
        if alternative:
            labels_by_alternative[alternative.casefold()].add(label.casefold())
    if len(labels_by_alternative) > 1 and max(map(len, labels_by_alternative.values())) > 1:
        raise _AmbiguousNamesError(
            f"the groups may be {_format_labels(labels)} or {_format_labels(labels_by_alternative)}"
        )


def _format_labels(labels: Iterable[str]) -> str:
    distinct_labels = sorted(set(labels))
    ellipsis = ", ..." if len(distinct_labels) > MAX_LISTED_LABELS else ""
    return f"[{', '.join(distinct_labels[:MAX_LISTED_LABELS])}{ellipsis}]"
