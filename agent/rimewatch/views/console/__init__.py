"""What each page of the console says. A page is one JSON object, which its template draws and the API gives."""
