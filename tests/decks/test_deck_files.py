"""Brokers' exports and statements. The samples are made up, in layouts that public importers read."""

import csv
import io
from datetime import date, datetime
from decimal import Decimal
from pathlib import Path

import pytest

from kestrel import KestrelError
from kestrel.decks.files.exports import read_export
from kestrel.decks.files.quotes import read_quotes
from kestrel.decks.files.statements import read_statement

SAMPLES = Path(__file__).parent / "broker_files"
HEADER = "Date,Action,Symbol,Quantity,Price,Fees,Amount\n"


def saved(text):
    Path("file.csv").write_bytes(text.encode())
    return Path("file.csv")


def plain(millionths):
    return f"{Decimal(millionths).scaleb(-6).normalize():f}"


def ns(moment):
    return int(datetime.fromisoformat(moment).timestamp()) * 10**9


def before(moment):
    return moment and ns(moment) - 1


def held(export):
    shares = [f"{plain(qty)} {symbol}" for symbol, qty in export.holdings.shares.items()]
    return ", ".join([*shares, f"${plain(export.holdings.cash)}"])


def told(statement):
    """Each row as its kind, symbol, shares, price and cash, less whatever is empty."""
    rows = [
        (each.kind, each.symbol, each.qty and plain(each.qty), each.price and f"@{plain(each.price)}", each.words)
        for each in statement.rows
    ]
    cash = [f" ${plain(each.cash)}" * (each.kind != "unread") for each in statement.rows]
    return [" ".join(filter(None, row)) + end for row, end in zip(rows, cash, strict=True)]


EXPORTS = {
    "schwab-positions": (
        "2 BRK.B, 15.5 VTI, $1725.75",
        "2025-03-14 18:05-04:00",
        "VTI 06/20/2025 320.00 C, which is an option (-$250.00)",
        "912797AA1, which is a bond or a CD ($4,925.00)",
    ),
    "fidelity-positions": (
        "12.345 FXAIX, 100 NVDA, $4050",
        "2025-03-14 21:16-04:00",
        "-NVDA250620C220, which is an option (-$400.00)",
        "TSLA, which is short (-$1,250.00)",
        "06000AAA1, which is a bond or a CD ($1,001.00)",
    ),
    "vanguard": (
        "3 BRK.B, 20.1234 VTI, $800.75",
        None,
        "U S TREASURY BILL CPN 0.00000 % MTD 2025-09-04, which is a bond or a CD ($19,640.00)",
        "Target Retirement Trust, which is not shares with a ticker ($505.00)",
    ),
    "merrill-positions": (
        "4 BRK.B, $800.5",
        "2025-03-14 00:00-04:00",
        "U.S. TREASURY NOTE, which is a bond or a CD ($1,980.00)",
    ),
    "merrill-positions-page": ("10 VTI, $328.48", "2025-03-14 13:50-04:00"),
    "etrade-positions": (
        "8 VTI, $1700.5",
        "2025-03-14 15:38-04:00",
        "EXAMPLE BANK CD 3.85% 08/24/2025, which is a bond or a CD ($9,990.00)",
        "QQQ Dec 19 '25 $400 Put, which is an option ($600.00)",
    ),
    "ibkr": (
        "150 VTI, $4000",
        "2025-03-15 00:00-04:00",
        "SAP, which is not in dollars (2,400.00 EUR)",
        "VTI 20JUN25 310 C, which is an option ($160.00)",
        "Cash, which is not in dollars (100.00 EUR)",
    ),
    "ibkr-flex": ("150 VTI, $4000", "2025-03-15 00:00-04:00", "VTI 250620C00310000, which is an option ($160.00)"),
}
STATEMENTS = {
    "schwab-activity": [
        "sell NVDA 40 @200 $7999.78",
        "reinvest VTI 0.1 @300 $-30",
        "cash VTI $30",
        "cash SWVXX $4.1",
        "cash VTI 06/20/2025 320.00 C $299.34",
        "unread ACME 30 Stock Split",
        "cash $-100",
    ],
    "fidelity-activity": [
        "buy SCHD 300 @27.44 $-8230.55",
        "cash SPAXX $12.34",
        "reinvest VTI 0.5 @300 $-150",
        "cash VTI $150",
        "cash 06000AAA1 $-1002.5",
        "cash -NVDA250310C190 $0",
        "sell NVDA 100 @190 $18999.47",
        "unread ACME 30 DISTRIBUTION",
        "cash $500",
    ],
    "vanguard": [
        "cash $23000",
        "buy VTI 10 @300 $-3000",
        "cash $-19600",
        "cash VMFXX $2.35",
        "unread BRK.B 3 Transfer (incoming)",
    ],
    "merrill-activity": [
        "buy VTI 10 @300 $-3006.95",
        "reinvest ACME 0.25 @60 $0",
        "cash ACME $-15",
        "cash ACME $15",
        "cash 990000001 $0.12",
    ],
    "merrill-activity-page": ["sell NVDA 40 @200 $7999.78", "cash ACME $15", "cash $100"],
    "robinhood-activity": [
        "reinvest VTI 0.05 @310 $-15.5",
        "cash VTI $15.5",
        "sell NVDA 5 @200 $999.97",
        "cash NVDA $-300.08",
        "cash NVDA $0",
        "unread ACME 10 SPR",
        "cash $1000",
    ],
    "etrade-activity-old": [
        "sell NVDA 40 @200 $7999.78",
        "reinvest ABCDX 2.5 @20 $-50",
        "cash ABCDX $50",
        "unread QQQ Mar 12 '25 $400 Put Option Assignment",
    ],
    "etrade-activity": ["buy BND 82 @73 $-5986", "cash $0.42"],
    "ibkr": [
        "buy VTI 3 @300 $-901",
        "cash VTI 20JUN25 310 C $-150.65",
        "cash EUR.USD $-2202",
        "unread ACME 30 Corporate Actions",
        "unread ACME 40 ACATS",
        "cash $1500",
        "cash $-10",
        "cash VTI $147",
        "cash VTI $-22.05",
        "cash $3.2",
    ],
    "ibkr-flex": ["buy VTI 3 @300 $-901", "cash VTI $147", "cash $1500"],
}


@pytest.mark.parametrize("name", EXPORTS)
def test_each_brokers_export(name):
    holdings, as_of, *left_out = EXPORTS[name]
    export = read_export(SAMPLES / f"{name}.csv")
    assert (held(export), export.as_of, list(export.left_out)) == (holdings, before(as_of), left_out)


@pytest.mark.parametrize("name", STATEMENTS)
def test_each_brokers_statement(name):
    assert told(read_statement(SAMPLES / f"{name}.csv")) == STATEMENTS[name]


@pytest.mark.parametrize("separator", ",\t")
@pytest.mark.parametrize(
    ("read", "name"), [(read_export, each) for each in EXPORTS] + [(read_statement, each) for each in STATEMENTS]
)
def test_a_file_that_a_spreadsheet_saved_again_reads_the_same(read, name, separator):
    rows = list(csv.reader(io.StringIO((SAMPLES / f"{name}.csv").read_text())))
    csv.writer(out := io.StringIO(), delimiter=separator).writerows(row + [""] * (20 - len(row)) for row in rows)
    assert read(saved("\ufeff" + out.getvalue())) == read(SAMPLES / f"{name}.csv")


@pytest.mark.parametrize(
    "text",
    [
        '"Positions as of 09:00 AM ET, 2025/03/14"\n\n"Symbol","Qty (Quantity)","Price","Mkt Val (Market Value)",\n'
        '"NVDA","160","$200.00","$32,000.00",\n"Cash & Cash Investments","--","--","$4,000.00",\n'
        '"Account Total","--","--","$36,000.00",',
        "Account Number,Symbol,Description,Quantity,Last Price,Current Value\nX1,SPAXX**,MONEY MARKET,,,$4100.00,\n"
        "X1,NVDA,CHIPS,100,$200,$20000,\nX2,NVDA,CHIPS,60.000,$200,$12000,\nX2,Pending Activity,,,,($100.00),\n\n"
        '"The data in this spreadsheet is provided, as is, for your use."',
        "Account Number,Investment Name,Symbol,Shares,Share Price,Total Value,\n1,FEDERAL,VMFXX,4000,1,4000,\n"
        "1,CHIPS,NVDA,160,200,32000,\n\nAccount Number,Trade Date,Transaction Type,Symbol,Shares,Share Price,\n"
        "1,2025-03-01,Buy,NVDA,10,180,",
        "\ufeffTICKER;QTY\r\n\r\n nvda ;160,0\r\n;\r\ncash;4.000,00\r\n",
        "Account,Symbol,Quantity\nIRA,NVDA,100\nTaxable,NVDA,60\nTotal,NVDA,160\nIRA,USD,4000",
        "Symbol,Position,LevelOfDetail\nNVDA,160,SUMMARY\nNVDA,100,LOT\nNVDA,60,LOT\nCash,4000,",
        "Symbol,Quantity\nNVDA,160\nCash,4000\nCash & Cash Equivalents Total,4000\nSymbol,Date/Time,Qty\nNVDA,x,60",
        "Name,Symbol,Shares,Price,Average Cost,Equity\nTotal Chips,NVDA,160,$200,$90,$32000\nCash,,,,,$4000",
        "Symbol,Quantity,Value\nStocks,,\nNVDA,1.6E+02,32000\nSubtotal,,32000\nCash,,4000\nSubtotal,,4000\nTotal,,36000",
        "Symbol,Quantity,Value\nTotal,,36000\nNVDA,160,32000\nCash,,4000",
        "Symbol,Quantity,Price,Value\nNVDA,160,200.12,32019.99\nCash,,,4100\nPending Activity,,,-100\nTotal,,,36119.99",
        "Symbol,Quantity,Price\nNVDA,160,200\nCash,,4000",
        "Symbol,Quantity,Price\nNVDA,160,200\nCash,1,4000",
    ],
)
def test_exports_as_people_type_and_save_them(text):
    export = read_export(saved(text))
    assert (held(export), export.left_out) == ("160 NVDA, $4000", ())


def test_what_is_not_shares_is_named_and_cash_may_be_a_ticker():
    rows = "CASH,10,80\nBRK B,2,500\nNVDA 03/21/2025 200.00 C,1,5\n912828XG0,1000,99\nTSLA,-5,250\nbnd,,"
    export = read_export(saved(f"Symbol,Quantity,Price\n{rows}\nTicker,Value\nGLD,900"))
    assert (held(export), export.prices) == ("2 BRK.B, 10 CASH, $0", {"BRK.B": 500_000_000, "CASH": 80_000_000})
    assert [each[:4] for each in export.left_out] == ["NVDA", "9128", "TSLA", "bnd,", "GLD "]


def test_a_short_or_an_option_takes_nothing_from_the_shares():
    rows = "A,NVDA,long,Stock,160\nA,NVDA,long,Call,5\nB,NVDA,short,Stock,50\nA,Cash,,,4000"
    export = read_export(saved(f"Account,Symbol,Side,Type,Qty\n{rows}"))
    assert (held(export), export.left_out) == ("160 NVDA, $4000", ("NVDA, which is an option", "NVDA, which is short"))


def test_a_funds_name_does_not_make_it_cash_an_option_or_a_bond():
    rows = (
        "SBIL,GOVERNMENT MONEY MARKET ETF,2,100,200\nXYLD,S&P 500 COVERED CALL ETF,3,40,120\nBIL,1-3 MO T-BILL,1,91,91"
    )
    assert held(read_export(saved(f"Symbol,Description,Qty,Price,Value\n{rows}"))) == "1 BIL, 2 SBIL, 3 XYLD, $0"


def test_a_money_market_etf_is_shares_even_with_no_price():
    assert held(read_export(saved("Symbol,Description,Qty\nSBIL,MONEY MARKET ETF,2"))) == "2 SBIL, $0"


def test_cash_that_earns_interest_under_a_number_of_its_own_is_still_cash():
    rows = (
        "03/14/2025,REINVESTMENT CASH,315000001,CASH,1.5,1,-1.5\n03/14/2025,INTEREST EARNED CASH,315000001,CASH,0,,1.5"
    )
    statement = read_statement(saved(f"Run Date,Action,Symbol,Description,Quantity,Price,Amount\n{rows}"))
    assert (told(statement), statement.not_read) == (["cash 315000001 $1.5"], ())


def test_a_total_may_have_accrued_interest_in_it():
    text = "Symbol,Qty,Price,Value,Accrued Interest\nVTI,1,300,300,\n912828XG0,1000,99,990,12.40\nTotal,,,1302.40,"
    assert held(read_export(saved(text))) == "1 VTI, $0"


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Symbol,Quantity\nNVDA,1,200", "line 2: it does not have the header's number"),
        ("Symbol,Quantity,\nNVDA,1,200", "line 2: it does not have the header's number"),
        ("Symbol,Quantity,Price\nVTI,1,300\nNVDA,16", "line 3: it does not have the header's number"),
        ("Symbol,Quantity\nNVDA,1O", "not a number"),
        ("Symbol,Quantity\nNVDA,\nVTI,1", "NVDA has no quantity"),
        ("Symbol,Quantity\nVTI,1\nCash,", "line 3: this cash has no amount"),
        ("Symbol;Quantity\nNVDA;1.200", "thousands"),
        ("Name,Amount\nNVDA,1", "no header with these columns: symbol, quantity"),
        ("Symbol,Quantity\n", "from 1 to 500"),
        ('Symbol,Quantity,Name\nVTI,1,"All\nNVDA,2,Chips', "line 2: a quote is opened and never closed"),
        ("Symbol,Qty,Price,Value\nVTI,10,300,3100", r"line 2: 10 VTI at 300.00 is \$3,000.00, but .* \$3,100.00"),
        ("Symbol,Qty,Price,Value\nVTI,1000,300,3000", r"line 2: .* \$300,000.00, but its value is \$3,000.00"),
        ("Symbol,Qty,Value\nVTI,10,3000\nCash,,5\nTotal,,3505", r"line 4: its total is \$3,505.00, .* \$3,005.00"),
        ("As of last Friday\nSymbol,Quantity\nVTI,1", "line 1: its date is 'last Friday'"),
        ("As of 2027-01-02 10:00 XYZT\nSymbol,Quantity\nVTI,1", "line 1: its date is"),
        (f"{HEADER}03/14/2025,Buy,VTI,1,300,,", "lists activity, and no positions"),
        ("Date,Side,Symbol,Qty\n03/14/2025,Buy,VTI,1", "line 2: this is a trade"),
    ],
)
def test_bad_exports_are_refused_with_their_line(text, words):
    with pytest.raises(KestrelError, match=words):
        read_export(saved(text))


@pytest.mark.parametrize(
    ("name", "lost"), [("schwab-positions", "BRK/B"), ("etrade-positions", "VMFXX"), ("ibkr", "Stocks,USD,VTI,150")]
)
def test_an_export_that_lost_a_row_is_refused(name, lost):
    lines = (SAMPLES / f"{name}.csv").read_text().splitlines()
    kept = [line.replace(",VTI,150,1,250,300,45000", ",VTI,1,1,250,300,300") for line in lines]
    with pytest.raises(KestrelError, match="its total is"):
        read_export(saved("\n".join(line for line in kept if lost not in line)))


@pytest.mark.parametrize(
    ("line", "end"),
    [
        ("As of 2027-01-02 10:00", "2027-01-02 10:01-05:00"),
        ("as of:,2027-01-02 10:00:30", "2027-01-02 10:00:31-05:00"),
        ("# As of 1/2/27", "2027-01-03 00:00-05:00"),
        ("As of July 2, 2027 at 4pm PT", "2027-07-02 16:01-07:00"),
        ("As of 2027-01-02T10:00:00Z", "2027-01-02 10:00:01+00:00"),
        ("As of 2027-01-02 12:30 AM +01:00", "2027-01-02 00:31+01:00"),
        ("As of 2027-01-02 10:00 Europe/London", "2027-01-02 10:01+00:00"),
        ("Date downloaded 01/01/2027 9:00 AM ET\nAs of 2027-01-02 10:00", "2027-01-02 10:01-05:00"),
        ("My holdings", None),
    ],
)
def test_an_export_is_as_of_the_end_of_the_moment_that_it_states(line, end):
    table = "Symbol,Quantity\nVTI,1"
    for text in (f"{line}\n{table}", f"{table}\n{line}"):
        export = read_export(saved(text))
        assert (export.as_of, held(export), export.left_out) == (before(end), "1 VTI, $0", ())


def test_a_flex_file_with_section_codes_is_both_an_export_and_a_statement():
    path = saved(
        "BOF,U0000001,Mine,2,20250303,20250314,20250315;080000\nBOS,POST,Positions\n"
        "HEADER,POST,Symbol,Quantity,MarkPrice\nDATA,POST,VTI,2,300\nEOS,POST,1,600\n"
        "HEADER,TRNT,Symbol,TradeDate,Quantity,TradePrice,IBCommission\nDATA,TRNT,VTI,20250314,2,300,-1\n"
        "HEADER,STFU,Symbol,Date,Amount\nDATA,STFU,VTI,20250314,-601\nEOF,U0000001"
    )
    export, statement = read_export(path), read_statement(path)
    assert (held(export), export.left_out, export.as_of) == ("2 VTI, $0", (), before("2025-03-15 00:00-04:00"))
    assert (told(statement), statement.not_read) == (["buy VTI 2 @300 $-601"], ())


@pytest.mark.parametrize(
    ("name", "period", "made", "accounts"),
    [
        ("schwab-activity", None, "2025-03-14 18:00:22-04:00", {"Joint XXXX-0001"}),
        ("fidelity-activity", None, "2025-03-14 15:01-04:00", {"Z00000001", "200000002"}),
        ("merrill-activity-page", (1, 14), "2025-03-14 13:51-04:00", {"CMA-Edge 11A-00001"}),
        ("robinhood-activity", None, None, {""}),
        ("etrade-activity", (1, 14), None, {"Brokerage -0001"}),
        ("ibkr", (3, 14), "2025-03-15 09:47:34-04:00", {"U0000001"}),
        ("ibkr-flex", (3, 14), None, {"U0000001"}),
    ],
)
def test_what_a_statement_says_of_itself(name, period, made, accounts):
    statement = read_statement(SAMPLES / f"{name}.csv")
    assert statement.period == (period and tuple(date(2025, 3, day) for day in period))
    assert (statement.made, {each.account for each in statement.rows}) == (before(made), accounts)


@pytest.mark.parametrize(
    ("when", "day", "ts"),
    [
        ("03/14/2025", 14, None),
        ("3/14/25 0:00", 14, None),
        ("03/17/2025 as of 03/14/2025", 14, None),
        ("14-Mar-2025", 14, None),
        ("2025-03-14 3:30 PM", 14, "2025-03-14 15:30-04:00"),
        ("2025-03-14T01:00:00Z", 13, "2025-03-14 01:00+00:00"),
    ],
)
def test_a_row_has_a_time_only_if_the_file_gives_one(when, day, ts):
    [row] = read_statement(saved(f"{HEADER}{when},Buy,VTI,1,300,,")).rows
    assert (row.day, row.ts) == (date(2025, 3, day), ts and ns(ts))


@pytest.mark.parametrize(
    ("rows", "wanted"),
    [
        ([], []),
        (["Sell,NVDA,35,$199,1.5,"], ["sell NVDA 35 @199 $6963.5"]),
        (["YOU BOUGHT BOND ETF,BND,82,73,1,5987"], ["buy BND 82 @73 $-5987"]),
        (["B,BND,82,73,1,-5986"], ["buy BND 82 @73 $-5987"]),
        (["Sell,OLD,25,,,2.50"], ["sell OLD 25 @0.1 $2.5"]),
        (["Sell,OLD,10,0.01,4.95,-4.85"], ["sell OLD 10 @0.01 $-4.85"]),
        (["Buy,CASH,2,80,,"], ["buy CASH 2 @80 $-160"]),
        (["Reinvest,VTI,0.5,300,,", "Dividend,VTI,,,,150"], ["reinvest VTI 0.5 @300 $-150", "cash VTI $150"]),
        (["Sell,VMFXX,100,1,,100", "Reinvest,VMFXX,2,1,,-2", "Cancel Buy,VMFXX,5,1,,5"], []),
        (["Buy,VTI,4,300,,-1200", "Cancel Buy,VTI,4,300,,1200", "Buy,VTI,4,301,,"], ["buy VTI 4 @301 $-1204"]),
        (["Sell Cancel,VTI,4,300,,", "Sell,VTI,4,300,,", "Buy,VTI,4,300,,"], ["buy VTI 4 @300 $-1200"]),
        (["Buy,VTI,4,300,,", "Buy,VTI,-4,300,,"], []),
        (["Sell,VTI,4,300,,1200", "Sell,VTI,4,300,,-1200"], []),
        (["Buy to Open,NVDA,2,1.50,1.30,-301.30"], ["cash NVDA $-301.3"]),
        (["Redemption,912797AA1,-5000,,,5000"], ["cash 912797AA1 $5000"]),
        (["Mandatory Reorg Fee,ACME,,,,-38"], ["cash ACME $-38"]),
    ],
)
def test_what_rows_do(rows, wanted):
    assert told(read_statement(saved(HEADER + "".join(f"03/14/2025,{each}\n" for each in rows)))) == wanted


@pytest.mark.parametrize(
    ("row", "remark"),
    [
        ("Sell,NVDA,,200.25,0.05,", "NVDA Sell: it has no quantity"),
        ("Buy,NVDA,4,,,", "NVDA Buy: it has no price"),
        ("Buy,,4,200,,-800", "Buy: it has no symbol"),
        ("Dividend,VTI,,,,", "VTI Dividend: it has no amount"),
        ("Dividend,VTI,1,1,,", "VTI Dividend: it moves shares, and is not a trade"),
        ("Withdrawal,,,,,500", "Withdrawal: its amount is not negative"),
        ("Cash Merger,ACME,,,,500", "ACME Cash Merger: it may have changed the shares"),
        ("Sell Short,TSLA,5,250,,1250", "TSLA Sell Short: a deck counts no short position"),
        ("Cancel Buy,VTI,4,300,,1200", "VTI Cancel Buy: the trade that it cancels is not in this file"),
    ],
)
def test_a_row_that_is_not_understood_is_unread_and_named(row, remark):
    statement = read_statement(saved(f"{HEADER}03/14/2025,{row}"))
    assert [(each.kind, each.cash, each.words) for each in statement.rows] == [("unread", 0, row.split(",")[0])]
    assert statement.not_read == (f"line 2, {remark}",)


def test_orders_count_only_as_far_as_they_were_filled():
    rows = (
        "VTI,Buy,Filled,2,2,300,03/14/2025 09:30:01 EDT\nVTI,Buy,Cancelled,0,5,,\nBND,Sell,Cancelled,1,9,73,03/14/2025"
    )
    statement = read_statement(saved(f"Symbol,Side,Status,Filled,Total Qty,Avg Price,Filled Time\n{rows}"))
    assert told(statement) == ["buy VTI 2 @300 $-600", "sell BND 1 @73 $73"]
    assert statement.not_read == ("line 3, VTI Buy: the order is cancelled",)


def test_with_no_side_a_sale_is_negative():
    path = saved("Date,Symbol,Qty,Price\n03/14/2025,NVDA,-4,200\n03/14/2025,VTI,1,300")
    assert told(read_statement(path)) == ["sell NVDA 4 @200 $800", "buy VTI 1 @300 $-300"]


def test_overlapping_files_give_the_same_rows():
    lines = (SAMPLES / "schwab-activity.csv").read_text().splitlines()
    whole = read_statement(SAMPLES / "schwab-activity.csv").rows
    assert read_statement(saved("\n".join(lines[:2] + lines[3:10]))).rows == whole[1:-1]


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Date,Way,Symbol,Qty,Price\n03/14/2025,Sell,X,4,2", "a buy or a sale"),
        ("Date,B/S,Symbol,Qty,Price\n03/14/2025,Buy,X,-4,2", "reverses"),
        (f"{HEADER}03/14/2025,Buy,VTI,10,300,1,-300", r"line 2: 10 VTI .* -\$3,001.00, but its amount is -\$300.00"),
        (f"{HEADER}14/03/2025,Buy,VTI,1,300,,", "line 2: its date is '14/03/2025'"),
        (f"{HEADER},Buy,VTI,1,300,,", "line 2: its date is ''"),
        (f"Period: 2025-03-01 to 2025-03-14\n{HEADER}12/03/2025,Buy,VTI,1,300,,", "line 3: it is dated 2025-12-03"),
        (f"{HEADER}03/14/2025,Buy,VTI,1,200,300,0,-360000", "line 2: it does not have the header's number"),
        ("Symbol,Quantity\nVTI,1", "no header with these columns"),
        ("Date,Action,Stock,Qty,Price\n03/14/2025,Buy,X,4,2", "no header with these columns"),
    ],
)
def test_a_statement_that_could_be_misread_is_refused(text, words):
    with pytest.raises(KestrelError, match=words):
        read_statement(saved(text))


def test_quotes():
    prices = read_quotes(saved("Ticker,Last,Prev Close\nbrk-b,$500.25,499\nVTI,300,\nBND,,73\n"))
    assert {symbol: (each.value, each.previous_close, each.source) for symbol, each in prices.items()} == {
        "BRK.B": (500_250_000, 499_000_000, "file"),
        "VTI": (300_000_000, None, "file"),
    }
    with pytest.raises(KestrelError, match="symbol, price, previous close"):
        read_quotes(saved("Symbol,Price\nVTI,300"))
