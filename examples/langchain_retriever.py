"""graphqa as a LangChain retriever: `pip install langchain-core`, and run this file."""

from dataclasses import asdict
from pathlib import Path

from langchain_core.documents import Document
from langchain_core.retrievers import BaseRetriever

import graphqa


class GraphQARetriever(BaseRetriever):
    corpus: graphqa.Corpus
    k: int = 5

    def _get_relevant_documents(self, query: str, *, run_manager: object) -> list[Document]:
        hits = [asdict(hit) for hit in self.corpus.search(query, self.k)]
        return [Document(hit.pop("text"), metadata=hit) for hit in hits]


retriever = GraphQARetriever(corpus=graphqa.Corpus(Path(__file__).parent / "notes"), k=2)
documents = retriever.invoke("Where did the designer of the Kestrel pump grow up?")
for document in documents:
    print(document.metadata["source"], document.page_content)
assert len({document.metadata["source"] for document in documents}) == 2
