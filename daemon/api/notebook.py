"""Shows a report in a notebook."""

from html import escape


def report_frame(page: str) -> str:
    """The empty sandbox forbids scripts, and the frame keeps the page's styles to itself."""
    style = "width: 100%; height: 40rem; border: 1px solid #ccc; background: white"
    return (
        f'<iframe title="twinless report" sandbox="" style="{style}" '
        f'srcdoc="{escape(page)}"></iframe>'
    )
