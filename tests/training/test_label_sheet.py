from contextlib import suppress

import openpyxl
import pytest

from dcenode.models.errors import InputError
from dcenode.training.label_sheet import read_label_sheet
from dcenode.training.roi_labels import label_from_roi

PLAIN = "patient,roi,label,age\n007,Lésion 1,benign,45\n0123,Lésion 2,malignant,61.5\n"
EXPECTED = [("007", "Lésion 1", False, 45), ("0123", "Lésion 2", True, 61.5)]


@pytest.fixture
def read(tmp_path):
    def write_and_read(text, saved_as="utf-8", encoding=None):
        (tmp_path / "labels.csv").write_bytes(text.encode(saved_as))
        return read_label_sheet(tmp_path / "labels.csv", encoding)

    return write_and_read


def meaning(rows):
    return [(row.patient, row.roi, row.malignant, row.age_years) for row in rows]


@pytest.mark.parametrize(
    "text",
    [
        PLAIN,
        PLAIN.replace(",", "\t"),
        PLAIN.replace(",", "|"),
        PLAIN.replace(",", " , "),
        "sep=;\n" + PLAIN.replace(",", ";").replace(".", ","),
        PLAIN.replace("\n", "\r\n"),
        PLAIN.replace("\n", "\r"),
        PLAIN.replace("\n", "\n,,,\n\n"),
        "Biopsies, by patient; 2024\n\n" + PLAIN,
        PLAIN.replace("patient,roi,label,age", "Patient ID,ROI,Pathology,Age (years)"),
        PLAIN.replace("benign", "B").replace("malignant", "m"),
        PLAIN.replace("benign", "0").replace("malignant", "1.0"),
        PLAIN.replace("benign", "BENIGN").replace("45", "045Y"),
        PLAIN.replace(" ", "\N{NO-BREAK SPACE}").replace("007", "007\N{ZERO WIDTH SPACE}"),
        PLAIN.replace("é", "e\N{COMBINING ACUTE ACCENT}"),
    ],
)
def test_sheets_as_people_keep_them(read, text):
    assert meaning(read(text)) == EXPECTED


@pytest.mark.parametrize("saved_as", ["utf-8-sig", "utf-16", "utf-32", "cp1252"])
def test_usual_encodings_need_no_option(read, saved_as):
    assert meaning(read(PLAIN, saved_as)) == EXPECTED


def test_a_second_label_column_may_agree_or_hold_other_text(read):
    rows = read("patient,pathology,label\n1,benign,0\n2,IDC grade 2,1\n3,,0\n")
    assert [row.malignant for row in rows] == [False, True, False]


def test_any_other_encoding_can_be_named(read):
    text = PLAIN.replace("Lésion", "Узел")
    assert read(text, "cp1251", encoding="cp1251")[0].roi == "Узел 1"
    assert [row.malignant for row in read(text, "cp1251")] == [False, True]
    with pytest.raises(InputError, match="klingon"):
        read(PLAIN, encoding="klingon")


def test_a_workbook_with_a_title_and_formatted_numbers(tmp_path):
    workbook = openpyxl.Workbook()
    sheet = workbook.create_sheet("Labels")
    for row in [["Biopsies"], [], ["PATIENT", "roi", "Label", "age"], [7, "Lésion 1", 0, 45.0]]:
        sheet.append(row)
    sheet.append(["0123", "Lésion 2", 1, 61.5])
    sheet["A4"].number_format = "000"
    workbook.save(tmp_path / "labels.xlsx")
    rows = read_label_sheet(tmp_path / "labels.xlsx")
    assert (meaning(rows), [row.number for row in rows]) == (EXPECTED, [4, 5])

    workbook.copy_worksheet(sheet)
    workbook.save(tmp_path / "labels.xlsx")
    with pytest.raises(InputError, match=r"several sheets \(Labels, Labels Copy\)"):
        read_label_sheet(tmp_path / "labels.xlsx")


def test_a_damaged_workbook_is_read_rightly_or_refused(tmp_path):
    workbook, path = openpyxl.Workbook(), tmp_path / "labels.xlsx"
    for row in [["patient", "label"], ["007", "M"]]:
        workbook.active.append(row)
    workbook.save(path)
    whole = path.read_bytes()
    for at in range(0, len(whole), 17):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0x41]) + whole[at + 1 :])
        with suppress(InputError):
            assert meaning(read_label_sheet(path)) == [("007", "", True, None)]


@pytest.mark.parametrize("times", ["10 70 130.5", "10;70;130,5", "10,70,130.5", "[10, 70, 130.5]"])
def test_nifti_rows(read, tmp_path, times):
    (row,) = read(f'patient,image,mask,label,times_s\n1,a\\dce.nii,a/mask.nii,B,"{times}"\n')
    assert (row.image, row.mask) == (tmp_path / "a/dce.nii", tmp_path / "a/mask.nii")
    assert row.times_s == (0, 60, 120.5)


@pytest.mark.parametrize(
    ("text", "problem"),
    [
        (PLAIN.replace("malignant", "probably"), "row 3: the label 'probably'"),
        (PLAIN.replace("malignant", "2"), "row 3: the label '2'"),
        (PLAIN + "\n007,lésion 1,malignant,\n", "row 5: it is a duplicate of row 2"),
        (PLAIN + ",x,benign,\n", "row 4: the patient is empty"),
        (PLAIN.replace("61.5", "61,5"), "row 3: it has more cells than the header"),
        (PLAIN.replace("45", "1979"), "row 2: the age '1979'"),
        (PLAIN.replace("age", "label"), "row 1: .* `label` more than once"),
        ('patient,label,notes\n1,B,"open\n2,M,\n3,M,\n', "row 2: .*quote"),
        ("patient,image,label\n1,a.nii,B\n", "row 2: .* both an image and a mask"),
        ("patient,label,times_s\n1,B,early late\n", "row 2: times_s"),
        ("patient,label,times\n1,B,0 1.5 3 7\n", "row 2: times_s .* not minutes"),
        ("patient,Label,Pathology\n1,1,M\n2,1,benign\n", "row 3: .*'Pathology' says 'benign'"),
        ("patient,diagnosis,pathology\n1,M,B\n", "row 2: .*'diagnosis' says 'M'"),
        ("name,result\n1,B\n", "no header row"),
        ("patient,label\n", "no rows"),
        ("", "no header row"),
        ("x" * (10 * 2**20 + 1), "over 10 MB"),
    ],
    ids=lambda value: value[-30:],
)
def test_a_doubtful_sheet_is_an_error_that_names_the_row(read, text, problem):
    with pytest.raises(InputError, match=problem):
        read(text)


@pytest.mark.parametrize(
    ("name", "description", "malignant"),
    [
        ("Mass", "Tumor", True),
        ("Mass", "Benign", False),
        ("L1_MALIGNANT", "", True),
        ("Tumour 2", "", True),
        ("Tumor", "benign", False),
        ("benign tumour", "", False),
        ("Tumor", "fibroadenoma", None),
        ("phyllodes tumor", "", None),
        ("Lesion 1", "", None),
        ("non-malignant", "", None),
        ("nonmalignant", "", None),
        ("Mass", "probably benign", None),
        ("cancer?", "", None),
        ("benign", "malignant", None),
    ],
)
def test_labels_in_roi_texts(name, description, malignant):
    assert label_from_roi(name, description) is malignant
