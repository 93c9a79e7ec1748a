"""Reading the HTML report."""

import html
import re


def rows_of(page, heading):
    """The text of each cell in the table below a heading."""
    body = re.search(f"<h2>{heading}</h2>.*?<tbody>(.*?)</tbody>", page, re.DOTALL)[1]
    cells = [re.findall("<t[hd].*?>(.*?)</t[hd]>", row, re.DOTALL) for row in body.split("</tr>")[:-1]]
    return [[html.unescape(" ".join(re.sub("<.*?>", " ", cell).split())) for cell in row] for row in cells]
