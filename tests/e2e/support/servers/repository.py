"""A chart repository: the files of one folder."""

from pathlib import Path
from urllib.parse import unquote, urlsplit

from loopback import Handler, serve, settings


class Repository(Handler):
    def answer(self) -> None:
        folder = Path(settings["folder"]).resolve()
        file = (folder / unquote(urlsplit(self.path).path).lstrip("/")).resolve()
        if not self.logged_in():
            self.reply(401)
        elif file.is_relative_to(folder) and file.is_file():
            self.reply(200, file.read_bytes())
        else:
            self.reply(404)


serve(Repository)
