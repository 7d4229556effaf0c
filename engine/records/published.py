"""The papers' own figures. They come from other data and other encoders, and are never ours."""

from collections.abc import Mapping, Sequence

from engine.records.runs import Figure

_SITES = (
    *("Pulmonary", "Urinary", "Melanocytic", "Brain", "Gastrointestinal"),
    *("Liver/PB", "Gynecologic", "Prostate/Testis", "Hematopoietic", "Endocrine"),
)
_DATA_SETS = ("CAMELYON16", "BRACS-1", "BRACS-2")
_URICA_DATA = "TCGA slides, with the UNI encoder"

# Each line is a metric, a method, and one value for each of the table's subsets.
_URICA_TABLE_2 = """
mMV@5 Yottixel .7073 .9033 .9661 .9338 .6697 .8905 .8855 .9738 .9038 .9249
mMV@5 SISH     .6836 .8809 .9512 .9160 .5704 .8627 .8534 .9744 .9051 .8980
mMV@5 RetCCL   .8427 .9367 .9387 .8598 .5457 .8935 .8714 .9816 .9071 .9431
mMV@5 HSHR     .7845 .9265 .9752 .9374 .6922 .9197 .9042 .9910 .9640 .9519
mMV@5 URICA    .9926 .9880 .9736 .9981 .9790 .9578 .9895 .9792 .9904 .9898
"""
_URICA_TABLES_3_AND_4 = """
mSim@1 Slide    .7330 .7337 .6848 .7418 .7056 .7142 .7324 .6866 .7265 .7151
mSim@1 Sample   .8964 .8979 .8839 .9055 .8880 .8953 .8969 .8830 .8957 .8941
mSim@1 Adjacent .6502 .6189 .5333 .6177 .5968 .5529 .5926 .5726 .5547 .5689
mSim@1 URICA    .9615 .9409 .7414 .9473 .8901 .8656 .8318 .8701 .8994 .8931
mIoU@1 Slide    .1981 .1962 .1807 .1918 .1979 .1893 .1935 .1932 .1907 .1806
mIoU@1 Sample   .4760 .4733 .4276 .4606 .4724 .4458 .4615 .4562 .4544 .4435
mIoU@1 Adjacent .1258 .1154 .0806 .1072 .1185 .0915 .1025 .1067 .0927 .0918
mIoU@1 URICA    .7108 .7261 .5543 .7232 .6657 .6179 .6489 .6573 .6948 .6396
mSim@3 Slide    .7253 .7273 .6752 .7331 .6974 .7007 .7216 .6800 .7178 .7042
mSim@3 Sample   .8744 .8758 .8590 .8861 .8630 .8720 .8753 .8584 .8734 .8719
mSim@3 Adjacent .2774 .2597 .2313 .2581 .2442 .2328 .2468 .2326 .2478 .2435
mSim@3 URICA    .9549 .9344 .7346 .9288 .8716 .8582 .8079 .8654 .8937 .9064
mIoU@3 Slide    .1909 .1962 .1691 .1827 .1900 .1751 .1824 .1857 .1830 .1705
mIoU@3 Sample   .3867 .3791 .3245 .3632 .3792 .3457 .3656 .3663 .3511 .3431
mIoU@3 Adjacent .0436 .0399 .0281 .0370 .0408 .0315 .0353 .0368 .0323 .0316
mIoU@3 URICA    .6819 .6856 .5190 .6805 .6295 .5868 .6029 .6212 .6545 .6739
"""
_URICA_TABLE_5 = """
mean_similarity URICA 7.13 7.01 5.96 7.50 7.74 6.53 7.59 6.94 7.28 7.20
consistency     URICA .9111 .9078 .8800 .9344 .9367 .8567 .9267 .9044 .9067 .9411
order_quality   URICA .5400 .4850 .4900 .6550 .6200 .6450 .5550 .4500 .6000 .6550
"""
_CLEAR_TABLE_1 = """
mMV@1  Yottixel  .7596 .4941 .3294
mMV@1  SR        .8992 .6667 .4368
mMV@1  CI-oracle .9690 .4368 .1034
mMV@3  Yottixel  .7829 .5412 .3647
mMV@3  SR        .8915 .7241 .4828
mMV@3  CI-oracle .9922 .4598 .1609
mMV@5  Yottixel  .7749 .5412 .3647
mMV@5  SR        .8992 .7586 .5172
mMV@5  CI-oracle .9893 .5057 .1494
NDCG@1 Yottixel  .7621 .4991 .3361
NDCG@1 SR        .9002 .6700 .4424
NDCG@1 CI-oracle .9693 .4387 .1053
NDCG@3 Yottixel  .7459 .4958 .3125
NDCG@3 SR        .8956 .6682 .4494
NDCG@3 CI-oracle .9769 .4202 .1124
NDCG@5 Yottixel  .7369 .4864 .2917
NDCG@5 SR        .8907 .6698 .4319
NDCG@5 CI-oracle .9723 .4139 .1146
"""
_TABLES: Mapping[str, tuple[Sequence[str], str]] = {
    f"URICA, Table 2: {_URICA_DATA}. It does not say that the query's patient was left out": (
        _SITES,
        _URICA_TABLE_2,
    ),
    f"URICA, Tables 3 and 4: {_URICA_DATA}": (_SITES, _URICA_TABLES_3_AND_4),
    f"URICA, Table 5: pathologists' ratings of {_URICA_DATA}": (_SITES, _URICA_TABLE_5),
    "CLEAR-WSI, Table 1: breast and lymph node slides, with the UNI encoder for SR and CI": (
        _DATA_SETS,
        _CLEAR_TABLE_1,
    ),
}


def published(metric: str) -> dict[str, list[Figure]]:
    """The figures of every table that reports the metric, by the table's name and data."""
    return {
        source: [
            Figure(method, "site", subset, metric, float(value))
            for name, method, *values in map(str.split, table.strip().splitlines())
            if name == metric
            for subset, value in zip(subsets, values, strict=True)
        ]
        for source, (subsets, table) in _TABLES.items()
        if metric in (line.partition(" ")[0] for line in table.splitlines())
    }
