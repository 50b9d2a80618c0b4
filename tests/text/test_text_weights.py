"""From text to weighted terms."""

import pickle
import unicodedata

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from protodyn import ProtodynError
from protodyn.reduction import TermWeights


def terms(text, **options):
    return list(TermWeights(**options).fit([text]).get_feature_names_out())


def test_weights_are_count_times_log_n_over_df_in_unit_rows():
    texts = ["cat cat dog pet", "dog eel pet", "pet", "dog fox pet"]
    expected = np.array([2 * np.log(4), np.log(4 / 3), 0, 0, 0])
    counts = [[2, 1, 0, 0, 1], [0, 1, 1, 0, 1], [0, 0, 0, 0, 1], [0, 1, 0, 1, 1]]
    for given in (texts, iter(texts), pd.Series(texts), np.array(texts), counts):
        rows = TermWeights().fit_transform(given).toarray()
        assert_allclose(rows[0], expected / np.linalg.norm(expected))
        assert not rows[2].any()


def test_new_documents_take_the_training_weights_and_lose_unknown_terms():
    weights = pickle.loads(pickle.dumps(TermWeights().fit(["cat", "dog"])))
    assert_allclose(weights.transform(["Cats, a zebra", "", "zebra"]).toarray(), [[1, 0], [0, 0], [0, 0]])


def test_stop_words_go_and_the_rest_are_stemmed_as_in_porters_examples():
    assert terms("The caresses of 2 ponies, x, RELATIONAL hopping") == ["caress", "hop", "poni", "relat"]
    assert terms("the ponies", stop_words=None, stemmer=None) == ["ponies", "the"]
    assert terms("Die Katzen", stop_words=["DIE"], stemmer="german") == ["katz"]


@pytest.mark.parametrize("word", ["größe", "café", "привет", "ελληνικά", "हिन्दी", "العربية", "한국어", "猫"])
def test_any_languages_letters_survive_however_they_are_composed(word):
    assert terms(f"«{word}» 42") == terms(unicodedata.normalize("NFD", word)) == [word]


def test_typographic_punctuation_and_invisible_characters_change_no_term():
    assert terms("team’s ﬁnal hy\u00adphen\u00a0\u2764\ufe0flove") == terms("team's final hyphen love")


def test_scripts_without_spaces_become_pairs_of_characters():
    assert set(terms("自然言語。nlp")) == {"自然", "然言", "言語", "nlp"}


@pytest.mark.parametrize(
    ("given", "options", "cause"),
    [
        (["cat", np.nan], {}, "document 1 is nan"),
        ([None, "cat"], {}, "document 0 is None"),
        ("one text", {}, "list of texts"),
        (pd.DataFrame({"text": ["cat", "dog"]}), {}, "one column"),
        ([], {}, "no documents"),
        (["the", "", "12"], {}, "no terms"),
        (["cat"], {"stemmer": "elvish"}, "no stemmer 'elvish'"),
        (["cat"], {"stop_words": "french"}, "stop_words must be"),
    ],
)
def test_what_is_not_a_list_of_texts_with_terms_is_refused(given, options, cause):
    with pytest.raises(ProtodynError, match=cause):
        TermWeights(**options).fit(given)
